"""What a user is told when a model call fails."""

from collections.abc import Sequence

from threadline.core.values import Failure
from threadline_llm.access import Access, place_of
from threadline_llm.errors import Code, ProviderError

MAX_QUOTE_CHARACTERS = 1000

_MENDS: dict[Code, str] = {
    "provider_auth": "Check {key}, and that the key may use this model.",
    "provider_quota": "Add credit to the account, or use another provider.",
    "provider_rejected": "Check the model's name, the agent's params and {section}.base_url.",
    "provider_unavailable": "Check that it is up and that {section}.base_url is right, then run again.",
    "provider_timeout": "Check its load, or use a faster model, then run again.",
    "rate_limited": "Run again later, or raise the account's limit.",
    "context_overflow": "Start a new thread, send less, or use a model with a larger context.",
    "invalid_reply": "Run again, or use another model.",
}


def describe(provider: Access, error: ProviderError, attempts: int) -> Failure:
    # Redacted before it is cut, since the cut could leave half a key that would no longer be recognised.
    quote = " ".join(provider.redact(error.said).split())[:MAX_QUOTE_CHARACTERS].rstrip(".")
    sentences = [f"The provider {provider.name} at {provider.address} {error.what}{': ' if quote else ''}{quote}."]
    if attempts > 1:
        sentences.append(f"That was attempt {attempts}.")
    if error.retryable and (error.retry_after or 0) >= 1:
        sentences.append(f"It asks for a wait of {error.retry_after:.0f} s.")
    sentences.append(_MENDS[error.code].format(key=provider.key_source, section=place_of(provider.name)))
    return Failure(error.code, " ".join(sentences), error.retryable)


def no_turn(provider: str, waited: float) -> Failure:
    message = (
        f"The call waited {waited:g} s for a turn under the limits set for {provider}. "
        f"Run again later, or raise {place_of(provider)}.max_concurrency or requests_per_minute."
    )
    return Failure("rate_limited", message, retryable=True)


def of_all(failures: Sequence[tuple[str, Failure]]) -> Failure:
    """One failure for a list of models. Its code is the first's, since that is the model that was asked for."""
    _, first = failures[0]
    if len(failures) == 1:
        return first
    lines = [f"All {len(failures)} models failed.", *(f"{model}: {failure.message}" for model, failure in failures)]
    return Failure(first.code, "\n".join(lines), any(failure.retryable for _, failure in failures))
