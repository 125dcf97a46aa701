import re
import threading

import pytest
from pydantic import BaseModel

from tests.patterns.scripts import PLANNER, agent, asked, plan, start, tasks
from tests.support.provider import Error, Reply
from tests.support.waiting import until
from tests.workflows.test_workflows import restart
from threadline import Agent, function, workflow
from threadline.composition import counted
from threadline.errors import SetupError
from threadline.patterns import Evaluation, chain, evaluator_optimizer, orchestrator, parallel, router, wording
from threadline.patterns.planning import MAX_STEPS, MAX_TASKS

a, b, c = agent("a", description="Does\nA."), agent("b", description="Does B."), agent("c")


class Order(BaseModel):
    id: int


async def test_a_chain_gives_each_the_last_output_or_all_so_far(system):
    await start(system, chain([a, "b", c]).named("plain"), chain([a, b, c], cumulative=True).named("all"))
    assert (await system.client.run("plain", "x")).output == "c(b(a(x)))"
    second = f"b({wording.so_far('x', [('a', 'a(x)')])})"
    assert (await system.client.run("all", "x")).output == f"c({wording.so_far('x', [('a', 'a(x)'), ('b', second)])})"


async def test_parallel_runs_all_at_once_and_keeps_their_order(system):
    gate = threading.Event()
    joined, bare = parallel([a, b], fan_in=c), parallel([a, b], fan_in=c, include_request=False)
    agents = joined.named("joined"), bare.named("bare"), parallel([a, b, a]).named("listed")
    await start(system, *agents, a=[Reply("A", delay=gate)], b=["B"], c=["C"])
    run = await system.client.run("listed", "x", wait=0)
    await until(lambda: len(system.provider.requests) == 3)
    gate.set()
    assert (await system.client.get(run.thread, run.id, wait=None)).output == ["A", "B", "A"]
    assert [(await system.client.run(name, "x")).output for name in ("joined", "bare")] == ["C", "C"]
    answers = [("a", "A"), ("b", "B")]
    assert asked(system, "c") == [wording.so_far("x", answers), wording.responses(answers)]


async def test_a_router_shows_descriptions_has_a_bad_route_repaired_and_calls_one_agent(system):
    desk = router([a, "b"], instruction=f"{PLANNER} of\n{{{{agents}}}}\nChoose.").named("desk")
    await start(system, desk, b, planner=[{"agent": "bee"}, {"agent": "b"}])
    run = await system.client.run("desk", "x")
    assert (run.output, run.statuses, asked(system, "a")) == ("b(x)", {"route": "b"}, [])
    instruction = system.provider.requests[0]["messages"][0]["content"]
    assert instruction.startswith("planner of\n- a: Does A.\n- b: Does B.\nChoose.")
    assert asked(system, PLANNER)[1].startswith("There is no agent 'bee'. The agents are: a, b.")


async def test_a_run_under_way_survives_a_new_instruction_and_new_descriptions(system):
    @workflow
    async def asker(ctx, text):
        return await ctx.ask("Which?")

    await start(system, router([a, asker], instruction=PLANNER).named("desk"), planner=[{"agent": "asker"}])
    [item] = (await system.client.run("desk", "x", thread="t")).waiting
    await restart(system, router([agent("a"), asker, b], instruction="Changed.").named("desk"), asker)
    assert (await system.client.answer("t", item.id, text="This.", wait=None)).output == "This."


async def test_a_supervisors_instruction_lists_its_agents(system):
    await start(system, Agent("boss", "boss {{agents}}", agents=[b]))
    await system.client.run("boss", "x")
    assert system.provider.requests[0]["messages"][0]["content"] == "boss - b: Does B."


async def test_a_full_plan_runs_a_step_at_once_and_shows_it_to_the_next(system):
    gate, team = threading.Event(), orchestrator([a, b, c], instruction=PLANNER).named("team")
    steps = plan([("a", "one"), ("b", "two")], [("c", "three")])
    await start(system, team, planner=[steps, "Summary."], a=[Reply("A", delay=gate)], b=["B"], c=["C"])
    run = await system.client.run("team", "x", wait=0)
    await until(lambda: asked(system, "a") and asked(system, "b"))
    assert (await system.client.get(run.thread, run.id)).statuses == {"plan": "step 1 of 2"}
    gate.set()
    run = await system.client.get(run.thread, run.id, wait=None)
    assert (run.output, run.statuses) == ("Summary.", {"plan": "done"})
    assert asked(system, "c") == [wording.assignment("x", [("a", "A"), ("b", "B")], "three")]
    assert all(f"\n{text}\n" in asked(system, PLANNER)[-1] for text in ("A", "B", "C", "three"))


@pytest.mark.parametrize(("limit", "status"), [(5, "done"), (2, "stopped at its limit")])
async def test_an_iterative_plan_sees_results_and_ends_when_it_is_done_or_at_its_limit(system, limit, status):
    team = orchestrator([a, b], plan_type="iterative", plan_iterations=limit, instruction=PLANNER).named("team")
    steps = [tasks(("a", "one")), tasks(("b", "two")), tasks()][:limit]
    await start(system, team, planner=[*steps, "Summary."], a=["A"], b=["B"])
    run = await system.client.run("team", "x")
    prompts = asked(system, PLANNER)
    assert (run.output, run.statuses, "\nA\n" in prompts[1]) == ("Summary.", {"plan": status}, True)
    assert ("may be missing" in prompts[-1]) == (limit == 2)


@pytest.mark.parametrize(
    ("make", "answer", "message"),
    [
        (router, "b, I think", "no valid route in 3 tries. Its last one: The answer is not usable JSON"),
        (orchestrator, plan([("a", "fine")], [("z", "one")]), "no valid plan in 3 tries.* no agent 'z'"),
        (orchestrator, plan([("a", "one")] * (MAX_TASKS + 1)), "11 tasks, and the limit is 10"),
        (orchestrator, plan(*[[("a", "one")]] * (MAX_STEPS + 1)), "21 steps, and the limit is 20"),
    ],
)
async def test_a_model_that_never_decides_validly_fails_the_run_before_any_agent_starts(system, make, answer, message):
    await start(system, make([a, b], instruction=PLANNER).named("team"), planner=[answer])
    error = (await system.client.run("team", "x")).error
    assert (error.code, len(system.provider.requests)) == ("invalid_output", 3)
    assert re.search(message, error.message)


@pytest.mark.parametrize(
    ("ratings", "output", "best"),
    [(["good"], "1", "GOOD"), (["POOR", "EXCELLENT"], "2", "EXCELLENT"), (["POOR", "FAIR", "POOR"], "2", "FAIR")],
)
async def test_drafts_are_refined_until_one_is_good_enough_or_else_the_best_is_given(system, ratings, output, best):
    verdicts = [{"rating": rating, "feedback": "Shorter."} for rating in ratings]
    await start(system, evaluator_optimizer(a, b, max_refinements=2).named("editor"), a=list("1234"), b=verdicts)
    run = await system.client.run("editor", "x")
    assert (run.output, run.statuses) == (output, {"rating": best})
    assert asked(system, "a") == ["x", *(wording.revision("x", str(n), "Shorter.") for n in range(1, len(ratings)))]


async def test_a_review_in_prose_is_restated_without_calling_the_evaluator_again(system):
    restated = [{"rating": "SUPERB"}, {"rating": "GOOD"}, {"rating": "SUPERB"}]
    await start(system, evaluator_optimizer(a, b).named("editor"), b=["I like it."], You=restated)
    assert ((await system.client.run("editor", "x")).output, len(asked(system, "b"))) == ("a(x)", 1)
    assert "no valid rating in 3 tries" in (await system.client.run("editor", "x")).error.message


async def test_patterns_nest_and_take_functions_and_a_childs_failure_is_theirs(system):
    def rate(review: str) -> Evaluation:
        return Evaluation(rating="GOOD")

    whole = chain([str.upper, evaluator_optimizer(parallel([a, chain([a, b])]), rate)]).named("whole")
    await start(system, whole, chain([c, a]).named("broken"), c=[Error(400, "No.")])
    assert (await system.client.run("whole", "x")).output == ["a(X)", "b(a(X))"]
    assert ((await system.client.run("broken", "x")).error.message[:3], len(asked(system, "a"))) == ("c: ", 2)


typed = agent("typed", input=Order)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: chain([]), "sequence must be a list of 1 to 100"),
        (lambda: chain("ab"), "sequence must be a list"),
        (lambda: chain([a, typed]), "typed cannot take the output of a: it is text, where an object is needed"),
        (lambda: chain([agent("x", output=Order), typed], cumulative=True), "Let it take text"),
        (lambda: parallel([a], fan_in=b, transcript=True), "Leave one out"),
        (lambda: parallel([a], fan_in=typed), "Let it take text"),
        (lambda: parallel([a] * 101), "1 to 100"),
        (lambda: router([a, "a"]), "two of its agents are called 'a'"),
        (lambda: orchestrator([a], plan_type="lazy"), "full or iterative"),
        (lambda: orchestrator([a], plan_iterations=0), "from 1 to 100"),
        (lambda: evaluator_optimizer(a, b, min_rating="OK"), "one of POOR, FAIR"),
        (lambda: evaluator_optimizer(a, function(len), max_refinements=-1), "from 0 to 100"),
    ],
)
def test_a_pattern_that_could_not_work_is_refused_as_it_is_made(make, message):
    with pytest.raises(SetupError, match=message):
        make()


async def test_a_pattern_of_agents_that_cannot_act_is_tried_again_after_a_timeout(system):
    never = threading.Event()
    await start(system, chain([a, b]).timeout(2).retry(counted(3)).named("patient"), b=[Reply("", delay=never), "B"])
    assert (await system.client.run("patient", "x")).output == "B"
    assert len(asked(system, "b")) >= 2
