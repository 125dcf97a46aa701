"""A user's `Agent`, as the kernel needs it."""

from collections.abc import Coroutine
from typing import Any

from threadline.agents import Agent
from threadline.core.loop.definition import Definition
from threadline.core.run_state import RunState, Step
from threadline.core.steps import Compute, Result
from threadline.core.thread import Thread
from threadline.core.values import Failure, as_json
from threadline.errors import SetupError
from threadline.resources import Resources
from threadline.store import Store
from threadline.threads import Threads
from threadline.workflows.declaration import Workflow
from threadline_agent.hooks import Hooks
from threadline_agent.outputs import OutputReader
from threadline_agent.programs import Program, no_function
from threadline_agent.team import Team


def define(agent: Agent, team: Team, store: Store, threads: Threads | None, resources: Resources) -> Definition:
    if agent.needs_model and not agent.models:
        raise SetupError(f"Agent {agent.name!r} has no model. Give it one, or set default_model in threadline.yaml.")

    def check_state(state: dict[str, Any]) -> Failure | None:
        try:
            agent.state_type.check(state)
        except Exception as error:  # A validator is the user's code.
            return Failure("invalid_state", str(error)[:2000])
        return None

    def check_input(input: Any) -> Failure | None:
        try:
            agent.takes.load("input", input)
        except Exception as error:
            return Failure("invalid_input", str(error)[:2000])
        return None

    def work(thread: Thread, run: RunState, step: Step) -> Coroutine[Any, Any, Result | Failure]:
        if isinstance(step.effect, Compute):
            return program.compute(definition, thread, run, step) if program else no_function()
        return hooks.consult(definition, thread, run, step)

    program = Program(agent, store, threads, resources) if isinstance(agent, Workflow) else None
    memory = agent.memory_options
    hooks = Hooks(agent, store, threads, resources, team.gatekeepers(agent))
    definition: Definition = Definition(
        name=agent.name,
        models=agent.models,
        instruction=team.instruction(agent),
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
        work=work,
        stop_after=agent.stop_after,
        on_busy=agent.on_busy,
        budget=agent.budget,
        compaction=agent.compaction_rules,
        initial_state=agent.state_type.initial,
        check_state=check_state,
        check_input=(lambda input: None) if agent.input is None else check_input,
        program=None if program is None else lambda draft, run: program.advance(definition, draft, run),
        delegates=team.delegates(agent),
        handoffs=team.handoffs(agent),
        peers=team.definitions,
        parallel_tools=agent.parallel_tools,
        human_input=agent.human_input,
        approval_timeout=agent.approval_timeout,
        recall=(memory.toolbox, memory.recall) if memory and memory.recall else None,
    )
    return definition
