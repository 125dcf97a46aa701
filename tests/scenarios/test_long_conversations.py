"""Conversations that outgrow the window of a provider which enforces it, and the pairing of calls with results."""

import json
import re
import threading

import pytest

import threadline
from tests.support.provider import Error, Raw, Reply, ScriptedProvider, calls
from tests.support.waiting import until
from threadline import Agent, Compaction, tool
from threadline.core import events as ev
from threadline.core.loop.compaction import INSTRUCTION
from threadline.core.values import digest
from threadline_cli.stack.supervisor import LocalStack

WINDOW = 8000
both_ways = pytest.mark.parametrize("compaction", [Compaction(window=WINDOW), True], ids=["told", "by overflow"])


def read(page: int, size: int = 400) -> str:
    return f"Page {page}. {'The code is FACT-150. ' if page == 150 else ''}{'lorem ' * (size // 6)}"


@tool(approval=True)
def refund() -> str:
    return "Refunded."


def is_summary(request):
    return INSTRUCTION in str(request["messages"][0]["content"])


def facts(request):
    return " ".join(sorted(set(re.findall(r"FACT-\d+", json.dumps(request["messages"])))))


class Model:
    """Its summaries keep the facts. It reads pages of the given `sizes`, and answers with the facts that it can see."""

    def __init__(self, sizes=(), summarise=lambda request: f"Notes. {facts(request)}"):
        self.sizes, self.summarise = sizes, summarise
        self.accepted, self.overflows = [], 0

    async def __call__(self, request):
        if (tokens := len(json.dumps([request["messages"], request.get("tools")])) // 4) > WINDOW:
            self.overflows += 1
            return Error(400, f"This model's maximum context length is {WINDOW} tokens. You sent {tokens}.")
        self.accepted.append(request)
        if is_summary(request):
            return self.summarise(request)
        last = request["messages"][-1]["content"]
        page = int(found[1]) if (found := re.match(r"Page (\d+)", last)) else 0 if last.endswith("Read.") else None
        if page is not None and page < len(self.sizes):
            return calls(("read", {"page": page + 1, "size": self.sizes[page]}), usage=(tokens, 9))
        return (
            calls(("refund", {})) if last.endswith("Refund.") else Reply(f"Known: {facts(request)}", usage=(tokens, 9))
        )


async def summaries(system, thread="t"):
    return [event for event in await system.events(thread) if isinstance(event, ev.HistoryCompacted)]


@both_ways
async def test_a_huge_result_is_cut_to_fit_and_a_failed_summary_changes_nothing(system, compaction):
    outcomes = iter([Error(400, "The summariser is unwell."), "Notes."])
    model = Model([400_000, 10, 10], lambda request: next(outcomes))
    await system.start(Agent("a", tools=[read], compaction=compaction), script=model)
    run = await system.client.run("a", "FACT-1. Read.", thread="t")

    assert (run.status, run.output) == ("completed", "Known: FACT-1")
    assert (model.overflows == 0) == (compaction is not True)
    assert [is_summary(request) for request in model.accepted] == [False, False, True, False, True, False]
    after_failure, after_success = model.accepted[3]["messages"], model.accepted[5]["messages"]
    assert after_failure[:2] == model.accepted[1]["messages"][:2]
    assert "characters left out" in after_failure[2]["content"]
    assert "Notes." in after_success[0]["content"] and len(await summaries(system)) == 1
    assert (await system.client.history("t"))[2].parts[0].parts[0].text == read(1, 400_000)


@both_ways
async def test_two_hundred_rounds_are_summarised_mid_run_and_keep_the_fact_from_round_150(system, compaction):
    model = Model([800] * 200)
    await system.start(Agent("a", tools=[read], compaction=compaction, max_iterations=210), script=model)
    run = await system.client.run("a", "Read.", thread="t")

    assert (run.status, run.output) == ("completed", "Known: FACT-150")
    assert model.overflows == (1 if compaction is True else 0)
    assert len(system.provider.requests) == len(model.accepted) + model.overflows, "none was refused for its pairing"
    assert [message["role"] for message in model.accepted[-1]["messages"] if "FACT-150" in str(message)] == ["user"]
    summarised = " ".join(request["messages"][1]["content"] for request in model.accepted if is_summary(request))
    pages = [int(page) for page in re.findall(r"Page (\d+)", summarised)]
    assert pages == list(range(1, len(pages) + 1)) and len(pages) > 150
    assert len(await system.client.history("t")) == 402


async def test_a_listed_models_window_needs_no_configuration(system, tmp_path):
    async def script(request):
        tokens = len(json.dumps(request["messages"])) // 4
        return Error(400, "Too long.") if tokens > 8192 else Reply("Noted.", usage=(tokens, 2))

    await system.start(Agent("a", model="openai.gpt-4"), script=script, services=("agent",))
    (tmp_path / "threadline.yaml").write_text(f"openai: {{api_key: k, base_url: '{system.provider.base_url}'}}")
    await system.add("llm")
    runs = [await system.client.run("a", "word " * 600, thread="t") for _ in range(20)]

    assert {run.output for run in runs} == {"Noted."}
    assert await summaries(system)


@both_ways
async def test_without_history_a_run_summarises_only_itself(system, compaction):
    model = Model([4000] * 12)
    await system.start(Agent("a", tools=[read], compaction=compaction, use_history=False), script=model)
    runs = [await system.client.run("a", f"FACT-{number}. Read.", thread="t") for number in (1, 2)]

    assert [run.output for run in runs] == ["Known: FACT-1", "Known: FACT-2"]
    assert {summary.run for summary in await summaries(system)} == {run.id for run in runs}


@both_ways
async def test_steering_beside_an_open_approval_is_summarised_without_losing_the_call(system, compaction):
    await system.start(Agent("a", tools=[refund], compaction=compaction, on_busy="steer"), script=(model := Model()))
    client = system.client
    for number in range(1, 6):
        await client.run("a", f"FACT-{number}. {'word ' * 600}", thread="t")
    pending = await client.run("a", "Refund.", thread="t")
    asides = [await client.run("a", f"Any news? {'word ' * 900}", thread="t") for _ in range(10)]
    run = await client.answer("t", pending.waiting[0].id, approve=True, wait=None)

    assert {each.output for each in (*asides, run)} == {"Known: FACT-1 FACT-2 FACT-3 FACT-4 FACT-5"}
    assert {summary.run for summary in await summaries(system)} & {aside.id for aside in asides}
    assert len(system.provider.requests) == len(model.accepted) + model.overflows, "none was refused for its pairing"
    assert "Refunded." in json.dumps(model.accepted[-1])


@both_ways
async def test_a_message_too_large_for_any_window_fails_clearly_and_the_next_one_works(system, compaction):
    await system.start(Agent("a", compaction=compaction), script=(model := Model()))
    await system.client.run("a", "FACT-1.", thread="t")
    failed = await system.client.run("a", "word " * 400_000, thread="t")

    assert (failed.error.code, model.overflows) == ("context_overflow", 1)
    assert "send less" in failed.error.message
    assert (await system.client.run("a", "Hello?", thread="t")).output == "Known: FACT-1"


async def test_an_overflow_that_no_summary_can_mend_ends_the_run(system):
    await system.start(Agent("a"), script=(model := Model(summarise=lambda request: Error(400, "No."))))
    runs = [await system.client.run("a", "word " * 2500, thread="t") for _ in range(3)]

    assert [run.error and run.error.code for run in runs] == [None, None, "context_overflow"]
    assert (model.overflows, await summaries(system)) == (4, [])


@pytest.mark.parametrize(
    "params", [{}, {"reasoning": "high"}, {"thinking": {"type": "enabled", "budget_tokens": 2000}}]
)
async def test_claudes_bound_thinking_outlives_summaries_cuts_and_a_changing_instruction(system, tmp_path, params):
    pages, stale = iter(range(1, 9)), []

    def signature(request, before):
        return digest((request.get("system"), request.get("tools"), request["messages"][:before]))

    async def claude(request):
        for index, message in enumerate(request["messages"]):
            if any(block.get("signature", own := signature(request, index)) != own for block in message["content"]):
                stale.append(index)
                binding = request.get("thinking", {}).get("block_binding", {})
                has_beta = "thinking-binding-controls" in system.provider.headers[-1]["anthropic-beta"]
                if binding.get("prefix_mismatch_behavior") != "drop_block" or not has_beta:
                    return Error(400, "A thinking block is bound to another prefix.")
        content = [{"type": "thinking", "thinking": "Hmm.", "signature": signature(request, len(request["messages"]))}]
        if INSTRUCTION in str(request["system"]) or (page := next(pages, None)) is None:
            content.append({"type": "text", "text": "Done."})
        else:
            arguments = {"page": page, "size": 50_000 if page == 3 else 4000}
            content.append({"type": "tool_use", "id": f"c{page}", "name": "read", "input": arguments})
        return Raw([json.dumps({"type": "message", "content": content, "stop_reason": "end_turn"})])

    options = {"model": "anthropic.claude-opus-5-5", "params": params, "compaction": Compaction(window=WINDOW)}
    agent = Agent("a", lambda ctx: f"It is turn {ctx.turn}.", tools=[read], **options)
    await system.start(agent, script=claude, services=("agent", "tools"))
    (tmp_path / "threadline.yaml").write_text(f"anthropic: {{api_key: k, base_url: '{system.provider.base_url}'}}")
    await system.add("llm")
    run = await system.client.run("a", "Read.", thread="t")

    assert (run.error, run.output) == (None, "Done.")
    assert await summaries(system) and "characters left out" in json.dumps(system.provider.requests)
    assert bool(stale) == ("thinking" not in params), "it is sent back wherever Claude can be told to drop it"


async def test_sigkill_during_a_summary_loses_nothing(nats_url, postgres_url, namespace, tmp_path):
    gates = []

    def summarise(request):
        gates.append(threading.Event())
        return Reply(f"Notes. {facts(request)}", delay=gates[-1] if len(gates) < 3 else 0)

    with ScriptedProvider(Model(summarise=summarise)) as provider:
        config = {"generic": {"base_url": provider.base_url}, "agents": {"a": {"model": "generic.m"}}}
        (tmp_path / "threadline.yaml").write_text(json.dumps(config))
        settings = {"NATS_URL": nats_url, "DATABASE_URL": postgres_url, "NAMESPACE": namespace, "LEASE_SECONDS": "1"}
        with LocalStack(tmp_path, env={f"THREADLINE_{name}": value for name, value in settings.items()}) as stack:
            async with threadline.connect(stack.nats_url, namespace=namespace) as client:
                for number in range(1, 5):
                    await client.run("a", f"FACT-{number}. {'word ' * 1500}", thread="t")
                run = await client.run("a", "word " * 1500, thread="t", wait=0)
                await until(lambda: gates)
                stack.kill("llm")
                await until(lambda: len(gates) == 2)
                stack.kill("agent")
                gates[1].set()
                run = await client.get("t", run.id, wait=None)
                events = [entry.event async for entry in client.events("t")]

    assert run.output == "Known: FACT-1 FACT-2 FACT-3 FACT-4"
    asked = [request for request in provider.requests if is_summary(request)]
    assert asked[0] == asked[1] and asked[0] not in asked[2:], "only the llm service's death repeats a call"
    assert sum(isinstance(event, ev.HistoryCompacted) for event in events) == len(asked) - 1
