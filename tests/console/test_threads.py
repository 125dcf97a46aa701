import json

from playwright.async_api import expect

from tests.console.hostile import HOSTILE
from threadline.client import Client


async def refunded(client, agent, thread, **arguments):
    run = await client.run(agent, "The kettle in order A17 leaks.", thread=thread, **arguments)
    return await client.answer(thread, run.waiting[0].id, approve=True, wait=None)


async def test_a_thread_is_found_and_drawn_with_its_children(paid, system, gateway, browse, photograph):
    await refunded(system.client, "claims", "claim-204", user="ann")
    await system.client.run("support", f"echo {HOSTILE}", thread=HOSTILE, user=HOSTILE)
    await system.client.run("shipping", "B52", thread="parcel-9")
    page = await browse(gateway, "/console/threads")
    await expect(page.locator("tbody tr")).to_have_count(3)
    await photograph(page, "threads")

    await page.keyboard.press("/")
    await page.keyboard.type("<SCRIPT>\n")
    await expect(page.locator("tbody tr")).to_have_count(1)
    await page.get_by_role("link", name="echo").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    await page.get_by_role("link", name="Events").click()
    await expect(page.locator(".message").last).to_contain_text(HOSTILE)

    await page.goto("/console/threads?agent=claims&status=completed")
    await page.get_by_role("link", name="The kettle").click()
    steps = page.locator(".step > .clip")
    await expect(steps).to_contain_text(["run claims", "agent support", "run support", "model", "tool refund"])
    await photograph(page, "waterfall")
    await steps.filter(has_text="model").last.click()
    await expect(page.get_by_text("matches its digest")).to_be_visible()
    await expect(page.get_by_role("link", name="claim-204")).to_be_visible()


async def test_the_slider_shows_any_moment_and_forks_or_exports_from_it(paid, system, http, browse, photograph):
    await refunded(system.client, "support", "t", state={"tier": "gold"})
    page = await browse(http, "/console/threads/t/events")
    await expect(page.locator(".message")).to_have_count(6)
    await photograph(page, "moment")

    await page.get_by_role("slider").press("Home")
    await expect(page.get_by_text("The conversation is empty here")).to_be_visible()
    await page.get_by_role("link", name="State", exact=True).click()
    await expect(page.get_by_text("The state is empty here")).to_be_visible()
    await page.get_by_role("slider").press("End")
    await expect(page.locator("#shown")).to_contain_text('"tier": "gold"')

    await page.get_by_role("link", name="Request").click()
    sent = system.provider.requests[-1]["messages"]
    await expect(page.locator(".role")).to_have_text([message["role"] for message in sent])
    await expect(page.locator(".message").first).to_contain_text(sent[0]["content"])
    await photograph(page, "request")

    at = (await system.event_types("t")).index("prompt.set")
    await page.get_by_role("slider").fill(str(at + 1))
    await page.get_by_role("button", name="Previous event").click()
    await expect(page.get_by_text(f"Fork from event {at}")).to_be_visible()
    async with page.expect_download() as saved:
        await page.get_by_role("link", name="Export to here").click()
    moment = json.loads((await (await saved.value).path()).read_text())
    assert (len(moment["events"]), len(moment["messages"]), moment["state"]) == (at, 1, {"tier": "gold"})

    await page.get_by_text("Fork from event").click()
    await page.get_by_label("In place of the last message").fill("echo Another way.")
    await photograph(page, "fork")
    await page.get_by_role("button", name="Fork").click()
    await expect(page.locator(".prose")).to_have_text("Another way.")
    await expect(page.locator(".bubble")).to_have_text("echo Another way.")
    assert paid == [("A17", 25)]


async def test_the_archive_is_the_one_that_the_client_exports(paid, system, http):
    await refunded(system.client, "claims", "t")
    saved, exported = await http.get("/console/threads/t/archive"), [line async for line in system.client.export("t")]
    assert saved.content.splitlines(keepends=True)[1:] == exported[1:]
    assert saved.headers["content-disposition"] == 'attachment; filename="t.jsonl"'


async def test_roles_and_tenants_bound_every_page(paid, system, key, gateway):
    await Client(system.store, "acme").run("support", "A secret kettle.", thread="t")
    reader, stranger = await key("read", tenant="acme"), await key("admin", tenant="other")

    async def ask(secret, path, **form):
        headers = {"authorization": f"Bearer {secret}"}
        return await gateway.request("POST" if form else "GET", f"/console/{path}", data=form, headers=headers)

    for path in ("threads/t", "threads/t/events", "threads/t/moment", "threads/t/archive", "chat/t"):
        assert (await ask(stranger, path)).status_code == 404
    for path in ("inbox", "threads", "chat"):
        reply = await ask(stranger, path)
        assert (reply.status_code, "kettle" in reply.text, "A17" in reply.text) == (200, False, False)
    for path in ("threads/t/moment", "threads/t/archive", "chat/t", "chat/t/changes"):
        assert (await ask(reader, path)).status_code == 403
    assert (await ask(reader, "threads/t/forks", at="1")).status_code == 403
    shown = await ask(reader, "threads/t/events")
    assert ("secret kettle" in shown.text, "Fork" in shown.text, "Export" in shown.text) == (True, False, False)


async def test_bad_input_gets_a_page_that_says_what_is_wrong(paid, system, gateway):
    await system.client.run("support", "echo Hi", thread="t")
    for path, status in {
        "threads?status=nope": 422,
        "threads?after=x": 422,
        "threads?q=%00": 422,
        "threads/t?run=nope": 404,
        "threads/t/events?at=0": 404,
        "threads/t/events?at=-1": 422,
        "threads/t/events?view=nope": 422,
        "threads/%FF": 422,
        "inbox?after=x": 422,
        "chat/new?agent=nope": 404,
        "chat/t/changes?after=x": 422,
    }.items():
        reply = await gateway.get(f"/console/{path}")
        assert (path, reply.status_code, 'id="problem"' in reply.text) == (path, status, True)
    for path, body in {
        "chat/t/messages": b"agent=support&message=%FF",
        "chat/t/stop": b"a=1&" * 1000,
        "threads/t/answers/x": b"choice=maybe",
        "threads/t/forks": b"at=1&state=%5B%5D",
    }.items():
        assert (path, (await gateway.post(f"/console/{path}", content=body)).status_code) == (path, 422)
