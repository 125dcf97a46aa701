"""`threadline serve memory`."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path

from threadline.config import load_config
from threadline.service import run_service
from threadline.settings import Settings
from threadline.store import Store
from threadline_memory.embedders import embedder_for
from threadline_memory.service import serve


def main(folder: Path, settings: Settings) -> None:
    url, config = settings.require_database_url(), load_config(folder)
    section = config.memory

    def service(store: Store) -> AbstractAsyncContextManager[list[str]]:
        return serve(
            store,
            url,
            embedder=embedder_for(store, section.embedding_model, config.folder) if section.embedding_model else None,
            min_similarity=section.min_similarity,
            slots=settings.slots,
            drain=settings.drain_seconds,
        )

    run_service("memory", service, settings)
