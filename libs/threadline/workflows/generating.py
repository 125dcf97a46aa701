"""`ctx.model`: one answer, repaired until it fits."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from threadline.boundaries import ANYTHING, Boundary
from threadline.client.requests import make_messages
from threadline.core import asking, window
from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.loop import budgets
from threadline.core.messages import Message, Prompt, Text
from threadline.core.spending import Allowance, Budget
from threadline.core.steps import OVER_BUDGET, Ask, Generate, ModelReply
from threadline.core.values import Failure, check_name
from threadline.errors import InvalidError
from threadline.failures import InitializationError, ProcessingError, ResourceError
from threadline.workflows.replay import Replay, Request
from threadline.workflows.requests import checked, value_of

Asked = str | Sequence[Message | Mapping[str, Any]]


async def generate(
    replay: Replay,
    asked: Asked,
    output: Any,
    *,
    instruction: str = "",
    model: str | None = None,
    params: Mapping[str, Any] | None = None,
    repairs: int = 2,
    check: Callable[[Any], object] | None = None,
) -> Any:
    run, agent, kind = replay.run, replay.agent, None if output is None else Boundary(output)
    models = (chosen,) if (chosen := model or run.options.model) else agent.models
    if inspect.iscoroutinefunction(check):
        raise ProcessingError("The check of ctx.model must be a plain function. Do what waits in a ctx.step.")
    if not models:
        raise InitializationError(f"{agent.name} has no model. Give it one, or set default_model.", code="no_model")
    checked(InitializationError, check_name, "model", models[0])
    said = [{"role": "user", "content": asked}] if isinstance(asked, str) else asked
    messages = checked(InitializationError, make_messages, said)
    instruction, given = checked(InitializationError, _PROMPT.load, "prompt", (instruction, params or {}))
    checked(InitializationError, ANYTHING.dump, "prompt", [message.text for message in messages])
    prompt = Prompt(
        models[0],
        instruction,
        (),
        agent.params | run.options.params | given,
        models[1:],
        None if kind is None else kind.schema,
    )
    while True:
        reply = await _reply(replay, prompt, messages)
        if kind is not None and reply.finish == "refusal":
            raise ProcessingError(f"The model refused to answer. {reply.message.text[:500]}".strip(), code="refusal")
        try:
            answer = reply.message.text if kind is None else kind.load("answer", kind.parse(reply.message.text))
            if check is not None and check(answer) is False:
                raise ValueError("That answer did not pass its check.")
            return answer
        except (InvalidError, ValueError) as flaw:
            if (repairs := repairs - 1) < 0:
                raise ProcessingError(str(flaw), code="invalid_output", retryable=True) from None
            how = "" if kind is None else ", with nothing but JSON that fits the schema"
            request = Text(f"{flaw}\nAnswer again{how}.")
            messages = (*messages, Message("assistant", (Text(reply.message.text),)), Message("user", (request,)))


_PROMPT = Boundary(tuple[str, dict[str, Any]])


async def _reply(replay: Replay, prompt: Prompt, messages: tuple[Message, ...]) -> ModelReply:
    run = replay.run

    def call(draft: Draft, id: str, share: Budget | None) -> None:
        allowance = (
            None if share is None else Allowance(window.request_size(prompt, messages), share.tokens, share.cost)
        )
        draft.add(ev.StepStarted(run.id, id, Generate(prompt, messages, allowance)))

    def top_up(draft: Draft, id: str, _: object) -> None:
        budget = budgets.in_force(run, replay.agent.budget)
        if budget is not None and budget.on_exhausted == "wait":
            asking.ask(draft, run, id, "budget", shortage, arguments={"tokens": budget.tokens, "cost": budget.cost})
        else:
            draft.add(ev.StepSkipped(run.id, id, "budget", Failure(OVER_BUDGET, shortage)))

    while True:
        # The words may differ from the record's: the call changed nothing, and its recorded answer stands.
        step = await replay.perform(Request("generate", call, lambda effect: isinstance(effect, Generate), True))
        if step.error is not None and step.error.code == OVER_BUDGET:
            shortage = step.error.message
        elif (reply := value_of(step)).finish == "budget":
            shortage = "The budget ran out in the middle of the answer."
        else:
            assert isinstance(reply, ModelReply)
            return reply
        told = value_of(await replay.perform(Request("a top-up", top_up, lambda effect: isinstance(effect, Ask))))
        if told.approve is False:
            raise ResourceError(shortage, code=OVER_BUDGET)
