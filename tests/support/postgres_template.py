"""New Postgres clusters are copies of one that `initdb` made, since running it costs ten times as much."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from threadline_cli.stack.locks import try_lock
from threadline_cli.stack.servers import START_SECONDS, USER, PostgresServer, _postgres_options

_run_initdb = PostgresServer._create_cluster


@contextmanager
def copying_clusters(shared):
    """The original is made on first use, in `shared`, a folder for all the processes of one test run."""

    def create_cluster(server, programs):
        original = PostgresServer(Path(shared, "postgres-template"))
        with try_lock(original.data_dir / "making.lock", wait=START_SECONDS):
            if not original._cluster.exists():
                _run_initdb(original, programs)
        draft = server.data_dir / "cluster.new"
        shutil.rmtree(draft, ignore_errors=True)
        subprocess.run(["cp", "-Rp", original._cluster, draft], check=True, env={"PATH": os.defpath})
        _set_password(programs, draft, server.password)
        draft.rename(server._cluster)

    with patch.object(PostgresServer, "_create_cluster", create_cluster):
        yield


def _set_password(programs, cluster, password):
    """Each server keeps a password of its own. It is hashed once, where the usual 4,096 times slow every login."""
    settings = ["--fsync=off", "--exit_on_error=on", "--scram_iterations=1"]
    subprocess.run(
        [programs / "postgres", "--single", *settings, "postgres"],
        input=f"ALTER ROLE {USER} PASSWORD '{password}'\n".encode(),
        stdout=subprocess.DEVNULL,
        check=True,
        **_postgres_options(cluster),
    )
