"""Where vectors come from: a provider, through the llm service, or a model in this process."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
import platformdirs

from threadline.config.sections import LOCAL_EMBEDDINGS
from threadline.core.values import Failure, encode
from threadline.errors import SetupError
from threadline.memory.embeddings import EMBED_SECONDS, Embed, Embedded
from threadline.store import Store
from threadline.tasks import in_thread

Embedder = Callable[[list[str]], Awaitable[Embedded]]

_replies = msgspec.json.Decoder(Embedded)


def embedder_for(store: Store, model: str, folder: Path) -> Embedder:
    if model.startswith(LOCAL_EMBEDDINGS):
        return LocalModel(model.removeprefix(LOCAL_EMBEDDINGS), folder).embed

    async def through_llm(texts: list[str]) -> Embedded:
        request = encode(Embed(model, texts))
        if reply := await store.bus.request(store.subjects.embedding_calls, request, EMBED_SECONDS + 1):
            return _replies.decode(reply)
        return Embedded(error=Failure("unavailable", "The llm service does not answer.", retryable=True))

    return through_llm


class LocalModel:
    """One of fastembed's own, or any repository or folder that has onnx/model.onnx, with mean pooling."""

    def __init__(self, name: str, folder: Path) -> None:
        if find_spec("fastembed") is None:
            raise SetupError(
                f"The embedding model {LOCAL_EMBEDDINGS}{name} needs: pip install 'threadline[embeddings]'"
            )
        self._name = name
        self._path = folder / name if name.startswith((".", "/")) else None
        self._loading: asyncio.Future[Any] | None = None

    async def embed(self, texts: list[str]) -> Embedded:
        # A download outlasts the search that began it, and must not keep the process from ending.
        loading = self._loading = self._loading or asyncio.ensure_future(in_thread(self._load))
        try:
            model = await asyncio.shield(loading)
            vectors = await asyncio.to_thread(lambda: [vector.tolist() for vector in model.embed(texts)])
        except Exception as error:
            if loading.exception():
                self._loading = None
            return Embedded(error=Failure("provider_setup", f"The local model {self._name} failed: {error}"))
        return Embedded(LOCAL_EMBEDDINGS + self._name, vectors)

    def _load(self) -> Any:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        if self._name.lower() not in (each["model"].lower() for each in TextEmbedding.list_supported_models()):
            # `dim` is only a description. The vectors' length is the model's.
            TextEmbedding.add_custom_model(self._name, PoolingType.MEAN, True, ModelSource(hf=self._name), dim=0)
        cache = os.environ.get("FASTEMBED_CACHE_PATH") or platformdirs.user_cache_path("threadline") / "embeddings"
        return TextEmbedding(self._name, str(cache), specific_model_path=self._path and str(self._path))
