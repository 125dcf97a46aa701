import json
import threading

from playwright.async_api import expect

from tests.console.hostile import HOSTILE
from tests.plugins.puppet import hooks
from tests.support.provider import Error, Reply, in_turn
from threadline import Agent
from threadline.plugins import Guardrail, Retry
from threadline_gateway.console import transcript


async def say(page, text):
    await expect(page.locator("#log[data-live]")).to_be_attached()
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Message")).to_have_value("")


async def test_a_refund_is_asked_for_approved_and_explained(paid, gateway, browse, photograph):
    page = await browse(gateway, "/")
    await page.get_by_role("link", name="Answers questions about orders").click()
    await expect(page.get_by_text("Start a conversation")).to_be_visible()
    await photograph(page, "chat-empty")
    await say(page, "The kettle in order A17 leaks. Can I have my money back?")

    await expect(page.locator(".waiting pre")).to_contain_text('"amount": 25')
    await photograph(page, "chat-approval")
    assert paid == []
    await page.get_by_role("button", name="Approve").click()
    await expect(page.get_by_role("cell", name="$20.00")).to_have_css("text-align", "right")
    await expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    assert paid == [("A17", 25)]
    await photograph(page, "chat-answer")

    live = await page.locator("#log").inner_text()
    await page.reload()
    assert await page.locator("#log").inner_text() == live
    await page.get_by_role("heading", name="support").click()
    await page.keyboard.type("gc")
    await expect(page.get_by_role("link", name="The kettle in order")).to_be_visible()
    await photograph(page, "chat-start")


async def test_an_answer_streams_outlasts_a_reload_and_can_be_stopped(system, http, browse):
    pauses = [threading.Event() for _ in range(3)]
    script = in_turn(Reply(["**One** ", pauses[0], "two ", pauses[1], "three."]), Reply(["Never ", pauses[2], "ends."]))
    await system.start(Agent("a"), script=script)
    page = await browse(http, "/console/chat?agent=a")
    await say(page, "Count.")
    await expect(page.locator(".reply strong")).to_have_text("One")

    await page.reload()
    await expect(page.locator("#log[data-live]")).to_be_attached()
    pauses[0].set()
    await expect(page.locator(".prose")).to_have_text("… two")
    pauses[1].set()
    await expect(page.locator(".prose")).to_have_text("One two three.")

    await say(page, "Go on.")
    await expect(page.locator(".prose").last).to_have_text("Never")
    await page.get_by_role("button", name="Stop").click()
    await expect(page.get_by_text("Stopped")).to_be_visible()
    pauses[2].set()


async def test_questions_are_answered_inline_and_text_stays_text(paid, system, http, browse):
    page = await browse(http, "/console/chat/a%2F%3Cb%3E%3F%23?agent=support")
    markdown = "![x](http://127.0.0.1:1/x.png) [y](javascript:alert(3))"
    await say(page, f"echo {HOSTILE} {markdown}")
    await expect(page.locator(".prose")).to_contain_text(f"{HOSTILE} !x [y](javascript:alert(3))")
    await expect(page.locator(".bubble")).to_contain_text(HOSTILE)

    await say(page, json.dumps({"ask_human": {"question": HOSTILE}}))
    await expect(page.locator(".waiting > p")).to_have_text(HOSTILE)
    await page.get_by_label("Answer").fill(f"Blue {HOSTILE}")
    await page.keyboard.press("Enter")
    await expect(page.locator(".prose").last).to_contain_text(f"Blue {HOSTILE}")
    await expect(page.locator("main :is(script, img)")).to_have_count(0)
    assert len(await system.client.history("a/<b>?#")) == 6


async def test_whoever_may_chat_may_not_thereby_approve(paid, system, key, open_gateway, browse):
    secret = await key("run")
    http = await open_gateway()
    page = await browse(http, "/console/chat/t?agent=support", secret=secret)
    await expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Chat"])
    await say(page, "Refund A17.")
    await expect(page.get_by_text("Waiting for someone with the role approve")).to_be_visible()
    await expect(page.get_by_role("button", name="Approve")).to_have_count(0)

    (waiting,) = (await system.client.recording("t")).at((await system.client.recording("t")).last).asked
    bearer = {"authorization": f"Bearer {secret}"}
    reply = await http.post(f"/console/threads/t/answers/{waiting}", data={"choice": "approve"}, headers=bearer)
    assert (reply.status_code, paid) == (403, [])

    await page.get_by_role("button", name="Sign out").click()
    await page.goto("/console/chat/t")
    await expect(page.get_by_label("API key or token")).to_be_visible()


async def test_a_message_waits_for_a_worker_and_a_failure_is_shown(system, http, browse):
    await system.start(Agent("a"), script=in_turn(Error(400, "No such model.")))
    await system.stop("agent")
    page = await browse(http, "/console/chat?agent=a")
    await say(page, "Anyone there?")
    await expect(page.get_by_text("No worker for this agent is up")).to_be_visible()
    await expect(page.locator(".said.queued")).to_have_text("Anyone there?")

    await system.add("agent")
    await expect(page.locator("#log .notice")).to_contain_text("No such model.")
    await expect(page.locator(".said")).to_have_count(1)
    await expect(page.get_by_text("No worker for this agent is up")).to_be_hidden()


async def test_what_hooks_have_not_passed_is_shown_only_to_an_admin_who_inspects(system, key, open_gateway):
    again = Guardrail(lambda text: Retry("Keep it.") if "swordfish" in text else None, on="output")
    await system.start(Agent("a", guardrails=[again]), script=in_turn("It is swordfish.", "I cannot say."))
    await system.client.run("a", "The password?", thread="t")
    reader, admin = [{"authorization": f"Bearer {await key(*roles)}"} for roles in (("run", "read"), ("admin",))]
    http = await open_gateway()
    held = (await system.event_types("t")).index("step.held") + 1
    moments = [f"/console/threads/t/events?at={held}&view={view}" for view in ("event", "conversation", "request")]

    for path in ("/console/chat/t", "/console/threads/t", *moments):
        reply = await http.get(path, headers=reader)
        assert (reply.status_code, "swordfish" in reply.text) == (200, False)
    assert "swordfish" in (await http.get(moments[0], headers=admin)).text


async def test_a_stream_ends_when_its_thread_is_erased(system, gateway):
    await system.start(Agent("a"))
    await system.client.run("a", "Hi", thread="t")
    await system.client.erase(thread="t")
    reply = await gateway.get("/console/chat/t/changes")
    assert "erased" in json.loads(reply.text.partition("data: ")[2])["problem"]


async def test_a_chat_shows_the_output_that_a_hook_or_a_workflow_gave(paid, system, http):
    system.deploy(Agent("edited", plugins=[hooks(run_end=lambda ctx: setattr(ctx, "output", "Second thoughts."))]))
    await system.add("agent")
    await system.client.run("edited", "echo First", thread="edited")
    await system.client.run("claims", "echo A child's word.", thread="flow")

    edited, flow = [(await http.get(f"/console/chat/{thread}")).text for thread in ("edited", "flow")]
    assert ("<p>First" in edited, "<p>Second thoughts." in edited) == (False, True)
    assert "<p>A child's word." in flow and "/console/threads/child-" in flow


async def test_a_long_chat_lets_old_blocks_go_but_none_that_waits(paid, system, http, monkeypatch):
    monkeypatch.setattr(transcript, "MAX_BLOCKS", 2)
    await system.client.run("support", json.dumps({"refund": {"order": "A17", "amount": 1}}), thread="t")
    for word in ("Older", "Newer"):
        await system.client.run("support", f"echo {word}", thread="t", on_busy="steer")

    shown = (await http.get("/console/chat/t")).text
    assert ("Earlier messages" in shown, "Older" in shown, 'value="approve"' in shown) == (True, False, True)
