"""Names and attributes of spans, by OpenTelemetry's conventions for generative AI.

The names are written out, since the conventions are still in development and their Python constants are deprecated.
"""

from collections.abc import Callable, Sequence
from typing import Any

from threadline.calls import ModelRequest
from threadline.core import steps
from threadline.core.messages import Media, Message, Part, Reasoning, Text, ToolCall, ToolResult
from threadline.core.values import as_text
from threadline.telemetry.instruments import Outcome

MAX_MESSAGES = 32
MAX_PARTS = 32
MAX_TEXT_CHARACTERS = 4000

OPERATION = "gen_ai.operation.name"

Attributes = dict[str, Any]
Work = steps.Effect | ModelRequest

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "responses": "openai",
    "xai": "x_ai",
}
_PARAMS = ("temperature", "top_p", "top_k", "max_tokens", "seed", "frequency_penalty", "presence_penalty")


def of_run(agent: str, is_workflow: bool) -> tuple[str, Attributes]:
    if is_workflow:
        return f"invoke_workflow {agent}", {OPERATION: "invoke_workflow", "gen_ai.workflow.name": agent}
    return f"invoke_agent {agent}", {OPERATION: "invoke_agent"}


def of_step(work: Work, outcome: Outcome) -> tuple[str, Attributes]:
    """Nothing here is a user's text."""
    match work:
        case ModelRequest():
            return _of_chat(work, outcome)
        case steps.CallTool() | steps.CallAgent(tool=str()):
            tool = {OPERATION: "execute_tool", "gen_ai.tool.name": work.tool, "gen_ai.tool.type": "function"}
            return f"execute_tool {work.tool}", tool
        case steps.CallAgent() | steps.HandOff():
            subject = work.agent
        case steps.Reconcile():
            subject = work.tool
        case steps.ListTools() | steps.Fetch():
            subject = work.toolbox
        case steps.Ask():
            approved = outcome.approve if isinstance(outcome, steps.Decision) else None
            return f"ask {work.reason}", {} if approved is None else {"threadline.approved": approved}
        case steps.Consult():
            subject = work.phase
        case steps.Compute() | steps.AwaitSignal():
            subject = work.name
        case _:
            subject = ""
    return f"{work.__struct_config__.tag} {subject}".strip(), {}


def _of_chat(request: ModelRequest, outcome: Outcome) -> tuple[str, Attributes]:
    model, params = request.prompt.model, request.prompt.params
    found: Attributes = {
        f"gen_ai.request.{key}": params[key] for key in _PARAMS if type(params.get(key)) in (int, float)
    }
    if isinstance(outcome, steps.ModelReply):
        provider, _, writer = (outcome.message.model or model).partition(".")
        model, usage = model.removeprefix(f"{provider}."), outcome.usage
        found |= {
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.response.model": writer or provider,
            "gen_ai.response.finish_reasons": [outcome.finish],
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        }
        if usage.cost is not None:
            found["threadline.cost_usd"] = usage.cost
    return f"chat {model}", {OPERATION: "chat", "gen_ai.request.model": model, **found}


class Content:
    """What was said, for those who ask for it. Secrets are hidden before a text is cut, so that none is cut in two."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact

    def text(self, value: object) -> str:
        text = self._redact(as_text(value))
        return text if len(text) <= MAX_TEXT_CHARACTERS else f"{text[:MAX_TEXT_CHARACTERS]}..."

    def of_run(self, input: object, output: object) -> Attributes:
        found = {"gen_ai.input.messages": self._messages([Message("user", (Text(as_text(input)),))])}
        if output is not None:
            answer = Message("assistant", (Text(as_text(output)),))
            found["gen_ai.output.messages"] = self._messages([answer], finish_reason="stop")
        return found

    def of_step(self, work: Work, outcome: Outcome) -> Attributes:
        found: Attributes = {}
        if isinstance(work, ModelRequest):
            found["gen_ai.input.messages"] = self._messages(work.messages)
            if work.prompt.instruction:
                found["gen_ai.system_instructions"] = as_text([self._part(Text(work.prompt.instruction))])
        elif isinstance(work, steps.CallTool):
            found["gen_ai.tool.call.arguments"] = self.text(work.arguments)
        if isinstance(outcome, steps.ModelReply):
            found["gen_ai.output.messages"] = self._messages([outcome.message], finish_reason=outcome.finish)
        elif isinstance(outcome, steps.ToolOutput):
            found["gen_ai.tool.call.result"] = self.text(outcome.text)
        return found

    def _messages(self, messages: Sequence[Message], **more: str) -> str:
        return as_text(
            [
                {"role": message.role, "parts": [self._part(part) for part in message.parts[:MAX_PARTS]], **more}
                for message in messages[-MAX_MESSAGES:]
            ]
        )

    def _part(self, part: Part) -> dict[str, str]:
        match part:
            case Text():
                return {"type": "text", "content": self.text(part.text)}
            case Reasoning():
                return {"type": "reasoning", "content": self.text(part.text)}
            case ToolCall():
                return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": self.text(part.arguments)}
            case ToolResult():
                said = "\n".join(each.text for each in part.parts if isinstance(each, Text))
                return {"type": "tool_call_response", "id": part.call, "response": self.text(said)}
            case Media():
                return {"type": "media", "mime_type": part.media_type}
