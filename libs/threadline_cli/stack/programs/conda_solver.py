"""The process that `conda.installed` runs. Its arguments are a prefix and the specs to install there."""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    # Beside the prefix, so that files are linked into it rather than copied.
    with tempfile.TemporaryDirectory(dir=prefix, prefix=".download-") as scratch:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=Path(scratch, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=Path(scratch, "packages"), show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:  # rattler's errors share no base class.
        sys.exit(str(error))
