from playwright.async_api import expect

from tests.console.board import OWN, bearer, words
from tests.console.hostile import HOSTILE
from threadline.client import Client


async def test_memories_are_added_searched_and_forgotten(
    store, start_projector, start_memory, open_gateway, database_url, browse, photograph
):
    await start_projector()
    await start_memory()
    page = await browse(await open_gateway(database_url=database_url), "/console/memory", refusals=[422])
    page.on("dialog", lambda dialog: dialog.accept())
    await photograph(page, "memory-empty")
    memories = Client(store).memory(user=HOSTILE)
    await memories.remember_all({HOSTILE: HOSTILE, "drink": "Likes green tea, with no sugar."})
    await page.reload()
    await photograph(page, "memory")
    await page.get_by_role("link", name=HOSTILE).click()

    await page.locator("input[name=key][required]").fill("size")
    await page.get_by_label("Value").fill('{"shirt": M}')
    await page.get_by_label("Format").select_option("JSON")
    await page.get_by_label("Lifetime").select_option("A day")
    await page.get_by_role("button", name="Remember").click()
    await expect(page.get_by_role("alert")).to_contain_text("Correct the value")
    await page.get_by_label("Value").fill('{"shirt": "M"}')
    await page.get_by_role("button", name="Remember").click()
    await expect(page.get_by_role("article")).to_have_count(3)
    size = await memories.recall("size")
    assert (size.value, round(size.expires_at - size.updated_at)) == ({"shirt": "M"}, 86400)
    await photograph(page, "memories")

    await page.get_by_role("article", name=HOSTILE).get_by_role("button", name="Forget").click()
    await expect(page.get_by_role("article")).to_have_count(2)
    await page.get_by_label("Search memories").fill("teas")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("article")).to_have_count(1)
    await expect(page.get_by_role("article")).to_contain_text("green tea")
    assert [entry.key for entry in (await memories.list()).memories] == ["drink", "size"]


async def test_memory_is_paged_and_kept_to_its_tenant_and_readers_cannot_write(
    store, key, start_projector, start_memory, open_gateway, database_url
):
    await start_projector()
    await start_memory()
    await Client(store, "acme").memory(user="ada").remember_all({f"key{n:02}": n for n in range(51)})
    ours, theirs = bearer(await key("read", tenant="acme")), bearer(await key("admin"))
    http, ada = await open_gateway(database_url=database_url), {"kind": "user", "owner": "ada"}

    assert "ada 51" in words(await http.get("/console/memory", headers=ours))
    first = await http.get("/console/memory", params=ada, headers=ours)
    assert "after=key49" in first.text and "key50" not in first.text and "Forget" not in first.text
    assert "key50" in words(await http.get("/console/memory", params=ada | {"after": "key49"}, headers=ours))
    assert "No user has memories" in words(await http.get("/console/memory", headers=theirs))
    assert "Nothing is remembered" in words(await http.get("/console/memory", params=ada, headers=theirs))
    assert (await http.post("/console/memory/forget", data=ada | {"key": "key00"}, headers=ours)).status_code == 403


async def test_the_pages_say_what_is_missing_or_wrong(http):
    assert "has no database" in words(await http.get("/console/memory"))
    assert "memory service is not running" in words(await http.get("/console/memory?owner=ada"))
    for query in ("kind=planet", "after=%00", "owner=%00"):
        assert (await http.get(f"/console/memory?{query}")).status_code == 422
    assert (await http.post("/console/memory/remember", data={"kind": "user"}, headers=OWN)).status_code == 422
