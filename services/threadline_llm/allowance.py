"""Holding one model's call to what is left of a budget. Nothing here does I/O."""

import math

from msgspec.structs import replace

from threadline.calls import ModelRequest
from threadline.config.models import Model
from threadline.core import window
from threadline.core.spending import Allowance
from threadline.core.steps import OVER_BUDGET, ModelReply
from threadline.core.values import Failure
from threadline_llm.access import place_of
from threadline_llm.prices import Rates
from threadline_llm.wire import claude

SHORTEST_REPLY = 64
"""In tokens. With less left than this, the input would be paid for to no purpose."""

SAFE_REPLY = 4096
"""The highest limit that is sent to a model whose own is unknown. Some refuse a higher one."""

# What a provider adds unseen: its chat template, and its explanation of tools or of the answer's schema.
PREAMBLE, TOOLS_PREAMBLE, CLAUDE_TOOLS_PREAMBLE = 64, 320, 900

_MULTIPLIERS = ("n", "best_of")


def most_input(request: ModelRequest, allowance: Allowance, model: Model) -> int:
    prompt, messages, tokens = request.prompt, request.messages, allowance.input_tokens
    counted_by = next((message.model for message in reversed(messages) if message.role == "assistant"), model.name)
    if counted_by != model.name:  # The allowance may rest on that model's count, and this one may count more.
        tokens = max(tokens, window.request_size(prompt, messages))
    if not (prompt.tools or prompt.output_schema or any(message.role == "tool" for message in messages)):
        return tokens + PREAMBLE
    return tokens + (CLAUDE_TOOLS_PREAMBLE if claude.identify(model.model).is_claude else TOOLS_PREAMBLE)


def longest_reply(allowance: Allowance, model: Model, input: int, rates: Rates | None) -> float | Failure:
    """The tokens that are left for the reply, once `input` tokens have been paid for at their highest price."""
    left = math.inf
    if allowance.tokens is not None and (left := allowance.tokens - input) < SHORTEST_REPLY:
        return _short(
            f"{max(allowance.tokens, 0):,} token{'s' * (allowance.tokens != 1)}", model, f"{input + SHORTEST_REPLY:,}"
        )
    if allowance.cost is None:
        return left
    if rates is None:
        message = (
            f"The price of {model.name} is unknown, so it cannot be held to a budget in dollars. "
            f"Give it under {place_of(model.provider)}.prices, or set the budget in tokens."
        )
        return Failure("unknown_price", message)
    spent = input * max(rates.input, rates.cache_read or 0, rates.cache_write or 0) / 1e6 + (rates.requests or 0) / 1e3
    if (needed := spent + SHORTEST_REPLY * rates.output / 1e6) > max(allowance.cost, 0):
        return _short(_dollars(max(allowance.cost, 0)), model, _dollars(needed))
    return min(left, (allowance.cost - spent) * 1e6 / rates.output) if rates.output else left


def _short(left: str, model: Model, needed: str) -> Failure:
    return Failure(OVER_BUDGET, f"The budget has {left} left, and the next call to {model.name} may need {needed}.")


def _dollars(amount: float) -> str:
    whole, _, fraction = f"{amount:,.6f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def cap(left: float, limit: float | None) -> int | None:
    """What to send in place of `limit`, the most that the model would write otherwise. None if that will do."""
    if left >= (math.inf if limit is None else limit):
        return None
    return int(min(left, SAFE_REPLY) if limit is None else left)


def one_reply(request: ModelRequest) -> ModelRequest:
    """Only the first of several replies is read, and each would be paid for."""
    params = {name: value for name, value in request.prompt.params.items() if name not in _MULTIPLIERS}
    return replace(request, prompt=replace(request.prompt, params=params))


def accounted(reply: ModelReply, request: ModelRequest, input: int, left: float, cap: int | None) -> ModelReply:
    """A count that the provider left out is taken as a token for each byte, or the budget would never run out."""
    usage = reply.usage
    if usage.input_tokens <= 0:
        sent = min(input, window.request_size(request.prompt, request.messages))
        usage = replace(usage, input_tokens=sent, cost=None)
    if usage.output_tokens <= 0:
        usage = replace(usage, output_tokens=int(min(window.size([reply.message]), left)), cost=None)
    is_cut = reply.finish == "length" and cap is not None and left < cap + 1
    return replace(reply, usage=usage, finish="budget" if is_cut else reply.finish)
