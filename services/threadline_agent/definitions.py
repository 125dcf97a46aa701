"""A user's `Agent`, as the kernel needs it."""

from typing import Any

from threadline.agents import Agent
from threadline.core.loop.definition import Definition
from threadline.core.values import Failure, as_json
from threadline.errors import SetupError
from threadline.resources import Resources
from threadline.store import Store
from threadline.threads import Threads
from threadline_agent.hooks import Hooks
from threadline_agent.outputs import OutputReader


def define(agent: Agent, store: Store, threads: Threads, resources: Resources | None = None) -> Definition:
    if not agent.models:
        raise SetupError(f"Agent {agent.name!r} has no model. Give it one, or set default_model in threadline.yaml.")

    def check_state(state: dict[str, Any]) -> Failure | None:
        try:
            agent.state_type.check(state)
        except Exception as error:  # A validator is the user's code.
            return Failure("invalid_state", str(error)[:2000])
        return None

    memory = agent.memory_options
    hooks = Hooks(agent, store, threads, resources or Resources())
    definition: Definition = Definition(
        name=agent.name,
        models=agent.models,
        instruction=agent.instruction if isinstance(agent.instruction, str) else "",
        read_output=OutputReader(agent.output),
        max_iterations=agent.max_iterations,
        tools=tuple(tool.spec for tool in agent.own_tools.values()),
        toolboxes=agent.toolbox_names,
        tool_filter=agent.tool_filter,
        params=as_json(dict(agent.params)),
        use_history=agent.use_history,
        output_schema=agent.output_schema,
        max_repairs=agent.max_repairs,
        hooks=hooks.phases,
        only_watches_replies=not any(each.withholds_tokens for each in agent.all_plugins if each.has("after_model")),
        work=lambda thread, run, step: hooks.consult(definition, thread, run, step),
        stop_after=agent.stop_after,
        on_busy=agent.on_busy,
        budget=agent.budget,
        compaction=agent.compaction_rules,
        initial_state=agent.state_type.initial,
        check_state=check_state,
        parallel_tools=agent.parallel_tools,
        human_input=agent.human_input,
        approval_timeout=agent.approval_timeout,
        recall=(memory.toolbox, memory.recall) if memory and memory.recall else None,
    )
    return definition
