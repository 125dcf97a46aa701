"""The UI message stream, as the `Chat` behind `useChat` sees it."""

import asyncio
import threading

import pytest

from tests.gateway.front_ends import front_end
from tests.gateway.talking import detail, streams_open
from tests.support.provider import Error, Raw, Reply, calls, chunk, in_turn
from tests.support.waiting import until
from threadline import Agent, tool, workflow
from threadline.plugins import PatternGuardrail

PATH = "/v1/agents/support/ai-sdk"


@pytest.fixture
async def chat(tmp_path, http):
    async with front_end("ai-sdk.mjs", tmp_path / "node") as command:

        async def chat(method=None, argument=None, *, until="run", via=http, **options):
            given = {} if argument is None else {"with": argument}
            return await command(until, method=method, url=str(via.base_url.join(PATH)), **given, **options)

        yield chat


def parts(seen):
    assert seen["error"] is None
    return [part for part in seen["messages"][-1]["parts"] if part["type"] != "step-start"]


def shown(seen):
    return [part.get("text") or f"{part['type']} {part.get('state', part.get('data'))}" for part in parts(seen)]


def approving(part, approved=True):
    return "addToolApprovalResponse", {"id": part["approval"]["id"], "approved": approved}


@tool
async def look_up(order: int) -> dict[str, int]:
    """Find an order."""
    await asyncio.sleep(0.2)  # It outlasts the request for approval of a call beside it.
    return {"total": order * 10}


@tool(approval=True)
async def pay() -> str:
    """Pay."""
    return "Paid."


async def test_text_reasoning_tools_and_files(system, chat):
    first = Reply("One moment.", [("look_up", {"order": 1}), ("nothing", {})], "An order.")
    await system.start(Agent("support", tools=[look_up]), script=in_turn(first, "It is 10."))
    file = {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,aGk="}
    seen = await chat("sendMessage", {"text": "Order 1?", "files": [file]}, body={"user": "ann"})
    assert shown(seen) == [
        "An order.",
        "One moment.",
        "tool-look_up output-available",
        "tool-nothing output-error",
        "It is 10.",
    ]
    assert (parts(seen)[2]["output"], seen["requests"], seen["calls"]) == ({"total": 10}, 1, [])
    assert file["url"] in str(system.provider.requests[0])
    run = await system.client.get("t", seen["messages"][-1]["id"])
    assert (run.user, seen["messages"][-1]["metadata"]["status"]) == ("ann", "completed")

    assert shown(await chat("sendMessage")) == shown(seen) == shown(await chat("regenerate"))
    assert (await chat("resumeStream"))["requests"] == 1 and len(system.provider.requests) == 2


async def test_approvals_go_on_in_the_same_message_and_need_their_role(refunds, chat, key):
    chatter, approver = await key("run"), await key("run", "approve")
    one, two = parts(await chat("sendMessage", {"text": "[1, 2]"}, key=chatter))
    assert (one["state"], one["input"]) == ("approval-requested", {"order": 1})
    assert parts(await chat("resumeStream", key=chatter)) == [one, two]
    assert (await chat(*approving(one), key=chatter))["requests"] == 0
    assert "needs the role approve" in (await chat(*approving(two, False), key=chatter))["error"]
    assert refunds == []

    seen = await chat("sendMessage", key=approver)
    assert shown(seen) == ["tool-refund output-available", "tool-refund output-denied", "All done."]
    assert (refunds, len(seen["messages"])) == ([1], 2)


async def test_a_posted_output_is_no_approval_and_no_result(system, refunds, chat):
    [part] = parts(await chat("sendMessage", {"text": "[1]"}))
    await chat("addToolOutput", {"tool": "refund", "toolCallId": part["toolCallId"], "output": "Paid."})
    assert (refunds, len(system.provider.requests)) == ([], 1)
    assert shown(await chat("resumeStream")) == ["tool-refund approval-requested"]


@pytest.mark.parametrize("is_parallel", [True, False])
async def test_an_approval_beside_another_call_is_sent_by_itself(system, chat, is_parallel):
    script = in_turn(calls(("pay", {}), ("look_up", {"order": 1})), "Done.")
    await system.start(Agent("support", tools=[look_up, pay], parallel_tools=is_parallel), script=script)
    [asking] = [part for part in parts(await chat("sendMessage", {"text": "Pay"})) if "approval" in part]
    seen = await chat(*approving(asking))
    assert (shown(seen)[-1], seen["requests"]) == ("Done.", 1)
    assert {part["state"] for part in parts(seen)[:-1]} == {"output-available"}


async def test_client_tools_and_questions_are_given_to_the_client_once(system, chat, key):
    script = in_turn(calls(("locate", {}), ("ask_human", {"question": "Tea?"})), "Coming.")
    await system.start(Agent("support", human_input=True), script=script)
    options = {"key": await key("run"), "body": {"tools": {"locate": {"description": "Where the user is."}}}}
    seen = await chat("sendMessage", {"text": "Hi"}, **options)
    assert seen["calls"] == ["locate", "ask_human"]
    for part, output in zip(parts(seen), [{"city": "Oslo"}, "Yes"], strict=True):
        seen = await chat("addToolOutput", {"toolCallId": part["toolCallId"], "output": output}, **options)
    assert (shown(seen)[-1], seen["requests"], seen["calls"]) == ("Coming.", 1, [])
    assert [each["content"] for each in system.provider.requests[-1]["messages"][-2:]] == ['{"city":"Oslo"}', "Yes"]


async def test_a_question_is_put_as_a_guardrail_left_it(system, chat):
    agent = Agent("support", human_input=True, guardrails=[PatternGuardrail("[0-9]+", action="rewrite")])
    await system.start(agent, script=in_turn(calls(("ask_human", {"question": "Card 4111?"}))))
    [part] = parts(await chat("sendMessage", {"text": "Hi"}))
    assert part["input"] == {"question": "Card [redacted]?"}


async def test_what_a_workflow_and_its_child_wait_for_gets_a_part(system, chat):
    payer = Agent("payer", tools=[pay])

    @workflow
    async def support(ctx, text: str) -> str:
        return f"{await ctx.call(payer, text)} Thanks, {await ctx.ask('Your name?')}."

    await system.start(support, payer, script=in_turn(calls(("pay", {})), "Settled."))
    [approval] = parts(await chat("sendMessage", {"text": "Pay"}))
    question = parts(await chat(*approving(approval)))[-1]
    assert (question["type"], question["input"]) == ("tool-ask_human", {"question": "Your name?"})
    seen = await chat("addToolOutput", {"toolCallId": question["toolCallId"], "output": "Ann"})
    assert shown(seen) == ["tool-pay output-available", "tool-ask_human output-available", "Settled. Thanks, Ann."]


async def test_a_run_that_cannot_go_on_does_not_set_the_client_looping(system, refunds, chat):
    seen = await chat("sendMessage", {"text": "[1]"})
    await system.client.pause("t", run := seen["messages"][-1]["id"])
    seen = await chat(*approving(parts(seen)[0]))
    assert (seen["requests"], parts(seen)[-1]["data"]["kind"]) == (1, "paused")
    await system.client.resume("t", run)
    assert (shown(await chat("sendMessage"))[-1], refunds) == ("All done.", [1])


@pytest.mark.parametrize("method", ["resumeStream", "regenerate", "sendMessage"])
async def test_rejoining_through_another_gateway_mid_answer(system, chat, http, open_gateway, method):
    go = threading.Event()
    await system.start(Agent("support"), script=lambda request: Reply(["One ", go, "two ", "three."], reasoning="Hm."))
    await chat("sendMessage", {"text": "Count"}, until="untilText")
    if method == "regenerate":
        await http.stop_gateway()
        assert "The run goes on" in (await chat(until="end"))["error"]
    else:
        assert shown(await chat(until="leave")) == ["Hm.", "One "]
    rejoining = asyncio.create_task(chat(method, via=(other := await open_gateway())))
    await until(streams_open(other, 1))
    go.set()
    assert "".join(shown(seen := await rejoining)) == "Hm.One two three."
    assert (len(seen["messages"]), len(system.provider.requests)) == (2, 1)


async def test_only_a_run_that_failed_is_made_again(system, chat):
    script = in_turn(Error(400, "No."), Raw([chunk(content="Half"), 0.05], drop=True), "Other words.")
    await system.start(Agent("support"), script=script)
    assert "No." in (await chat("sendMessage", {"text": "Hi"}))["error"]
    assert shown(await chat("regenerate")) == ["Half", "data-retracted {}", "Other words."]
    assert (shown(await chat("regenerate")), len(system.provider.requests)) == (["Other words."], 3)


async def test_the_header_the_last_line_and_refusals(system, http):
    await system.start(Agent("support"))
    message = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}
    reply = await http.post(PATH, json={"id": "t", "messages": [message]})
    assert reply.headers["x-vercel-ai-ui-message-stream"] == "v1" and reply.text.endswith("data: [DONE]\n\n")
    assert (await http.get(f"{PATH}/t/stream")).status_code == 204
    broken = {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,é"}
    for messages, why in [
        ([], "The last of `messages`"),
        ([message | {"role": "assistant"}], "no answer that this chat gave"),
        ([message | {"parts": [broken]}], "not valid base64"),
    ]:
        assert why in detail(await http.post(PATH, json={"id": "t", "messages": messages}), 422)
