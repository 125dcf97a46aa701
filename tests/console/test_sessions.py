import pytest
from playwright.async_api import expect

from tests.console.hostile import HOSTILE
from threadline_gateway.access import COOKIE

OWN = {"sec-fetch-site": "same-origin"}


async def test_the_root_is_the_console_for_a_browser_and_an_index_for_a_program(http):
    assert (await http.get("/", headers={"accept": "text/html,*/*"})).headers["location"] == "/console"
    assert (await http.get("/")).json()["name"] == "Threadline"


async def test_an_error_is_a_page_under_the_security_policy(http):
    reply = await http.get("/console/nothing")
    assert (reply.status_code, reply.headers["content-type"]) == (404, "text/html; charset=utf-8")
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert "unsafe" not in reply.headers["content-security-policy"]
    assert (await http.get("/console/static/..%2Fpages.py")).status_code == 404


async def test_a_file_is_sent_only_when_the_browser_lacks_it(http):
    first = await http.get("/console/static/console.css")
    again = await http.get("/console/static/console.css", headers={"if-none-match": first.headers["etag"]})
    assert (first.status_code, again.status_code) == (200, 304)


async def test_a_wrong_key_is_refused_on_the_page(key, open_gateway, browse, photograph):
    await key("read")
    page = await browse(await open_gateway(), "/", refusals=[401])
    await page.get_by_label("API key or token").fill(HOSTILE)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("unknown, expired or revoked")
    assert await page.context.cookies() == []
    await photograph(page, "sign-in")


@pytest.mark.parametrize("next", ["//127.0.0.1:1/console", "/console/\r\nx: y", "/consoles", "/v1/agents"])
async def test_signing_in_leads_nowhere_but_the_console(key, open_gateway, next):
    secret = await key("read")
    reply = await (await open_gateway()).post("/console/sign-in", data={"secret": secret, "next": next}, headers=OWN)
    assert reply.headers["location"] == "/console"
    assert reply.headers["set-cookie"] == f"{COOKIE}={secret}; HttpOnly; Path=/; SameSite=strict"


async def test_another_site_can_sign_nobody_in_or_out(key, open_gateway):
    secret, http = await key("read"), await open_gateway()
    for path in ("/console/sign-in", "/console/sign-out"):
        reply = await http.post(path, data={"secret": secret}, headers={"sec-fetch-site": "cross-site"})
        assert (reply.status_code, reply.headers.get("set-cookie")) == (403, None)
