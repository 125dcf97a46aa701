"""A user's `Agent`, as the kernel needs it."""

import copy

import structlog

from threadline.agents import Agent, RunContext
from threadline.core.definition import Definition
from threadline.core.thread import RunState, Thread
from threadline.core.values import Failure, as_json
from threadline.errors import SetupError
from threadline_agent.outputs import OutputReader

log = structlog.get_logger()


def define(agent: Agent) -> Definition:
    if not agent.models:
        raise SetupError(f"Agent {agent.name!r} has no model. Give it one, or set default_model in threadline.yaml.")

    def instruction(thread: Thread, run: RunState) -> str | Failure:
        if isinstance(agent.instruction, str):
            return agent.instruction
        input, metadata = copy.deepcopy((run.input, run.metadata))  # The originals are in events yet to be written.
        context = RunContext(thread.address.tenant, thread.address.thread, run.id, input, run.user, metadata)
        try:
            text = agent.instruction(context)
            if not isinstance(text, str):
                return Failure("instruction_failed", f"{agent.name}'s instruction gave {type(text).__name__}, not str.")
            text.encode()
        except (Exception, SystemExit) as error:
            log.exception("an instruction function failed", agent=agent.name, thread=context.thread, run=run.id)
            return Failure("instruction_failed", f"{agent.name}'s instruction raised {repr(error)[:500]}.")
        return text

    return Definition(
        name=agent.name,
        models=agent.models,
        instruction=instruction,
        read_output=OutputReader(agent.output),
        max_iterations=agent.max_iterations,
        tools=tuple(tool.spec for tool in agent.own_tools.values()),
        toolboxes=agent.toolbox_names,
        tool_filter=agent.tool_filter,
        params=as_json(dict(agent.params)),
        use_history=agent.use_history,
        output_schema=agent.output_schema,
        max_repairs=agent.max_repairs,
    )
