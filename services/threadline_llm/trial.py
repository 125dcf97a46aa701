"""Whether a provider answers, for `threadline check`. It needs no bus."""

import asyncio
from functools import partial

from threadline.calls import ModelRequest
from threadline.config import Config
from threadline.config.models import parse_model
from threadline.core.messages import Message, Prompt, Text
from threadline.core.values import Failure
from threadline.errors import SetupError
from threadline.memory.embeddings import Embed
from threadline_llm.access import access_to
from threadline_llm.embeddings import Embeddings
from threadline_llm.endpoint import Endpoint
from threadline_llm.errors import ProviderError
from threadline_llm.failures import describe
from threadline_llm.presets import PRESETS, Preset
from threadline_llm.retries import Patience
from threadline_llm.wire import Piece

TRIAL_SECONDS = 60.0
"""A local server may first have to load the model."""

MAX_TOKENS = 16
"""The least that OpenAI's Responses API accepts."""

NO_MODEL = "threadline-check"


async def try_provider(config: Config, name: str, model: str | None = None) -> Failure | None:
    """Ask once for a few tokens of `model`, which is the provider's own name for it, or else of the default model.

    If there is neither, only the address and the key are tried: a refusal of the model's name counts as an answer.
    """
    try:
        access = access_to(config, name)
        endpoint = Endpoint(access.url, access.headers, Patience(stall=access.section.stall_seconds or TRIAL_SECONDS))
        default = access.section.default_model or PRESETS.get(name, Preset()).default_model
        chosen = parse_model(f"{name}.{model or default or NO_MODEL}").model
    except SetupError as error:
        return Failure("provider_setup", str(error))
    prompt = Prompt(f"{name}.{chosen}", params={"max_tokens": MAX_TOKENS})
    body = access.format.encode(ModelRequest(prompt, [Message("user", (Text("Say OK."),))]), chosen)
    try:
        async with asyncio.timeout(TRIAL_SECONDS):
            await endpoint.exchange(body, access.format.reader(chosen), _ignore)
    except TimeoutError:
        late = ProviderError("provider_timeout", f"did not answer in {TRIAL_SECONDS:g} s", retryable=True)
        return describe(access, late, attempts=1)
    except ProviderError as error:
        if chosen != NO_MODEL or error.code != "provider_rejected":
            return describe(access, error, attempts=1)
    finally:
        await endpoint.close()
    return None


async def try_embedding(config: Config, model: str) -> Failure | None:
    embeddings = Embeddings(config.resolve_model, partial(access_to, config))
    try:
        return (await embeddings.embed(Embed(model, ["OK"]))).error
    finally:
        await embeddings.close()


async def _ignore(piece: Piece) -> None:
    pass
