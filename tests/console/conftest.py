"""Real Chromium on a real gateway.

    async def test_something(http, browse):
        page = await browse(http, "/console/inbox")
        await expect(page.get_by_role("heading", name="Inbox")).to_be_visible()

A test fails if any of its pages logs an error, breaks the security policy, or asks for anything from another host.
With THREADLINE_SCREENSHOTS set to a folder, `photograph` saves a page there: light, dark and on a phone.
"""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from tests.console.shop import open_shop
from tests.gateway.conftest import exits, http, key, open_gateway, refunds, start_memory, start_projector  # noqa: F401

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 740}

# The first is Chromium without its own windows and toolbars, which cost more than the pages do.
_BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_OFF_THE_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=30_000)


@pytest.fixture
async def browser():
    found = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if not found:
        pytest.fail("The console's tests need Chromium on PATH. On Debian: apt-get install chromium-headless-shell")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=found, args=_OFF_THE_NETWORK)
        yield browser
        await browser.close()


@pytest.fixture
async def browse(exits, browser):  # noqa: F811  With `exits` first, pages close before their gateways do.
    """Opens a page in a new profile, signed in with `secret` if given. `refusals` are the statuses that it may meet."""
    faults, contexts = [], []

    async def browse(gateway, path, *, secret=None, refusals=()):
        address = str(gateway.base_url).rstrip("/")
        contexts.append(await browser.new_context(base_url=address, viewport=DESKTOP))
        page = await contexts[-1].new_page()

        def logged(message):
            is_expected = any(re.match(rf"Failed to load resource: .*\b{each}", message.text) for each in refusals)
            if message.type == "error" and not is_expected:
                faults.append(f"{message.text} ({message.location['url']})")

        page.on("console", logged)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith(f"{address}/") or faults.append(request.url))
        await page.goto(path)
        if secret:
            await page.get_by_label("API key or token").fill(secret)
            await page.get_by_role("button", name="Sign in").click()
            await expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    yield browse
    found = list(faults)
    for context in contexts:
        await context.close()
    assert found == []


@pytest.fixture
def photograph():
    """Checks that the page fits a phone's width, and saves its pictures if they are asked for."""

    async def photograph(page, name):
        for look, scheme, size in (("phone", "light", PHONE), ("dark", "dark", DESKTOP), ("light", "light", DESKTOP)):
            await page.set_viewport_size(size)
            await page.emulate_media(color_scheme=scheme)
            if folder := os.environ.get("THREADLINE_SCREENSHOTS"):
                await page.screenshot(path=Path(folder) / f"{name}-{look}.png", full_page=True)
            assert await page.evaluate("document.documentElement.scrollWidth") <= size["width"], f"{name} is too wide"

    return photograph


@pytest.fixture
async def paid(system):
    """Starts the app in `shop`, and gives the refunds that it has paid."""
    return await open_shop(system)


@pytest.fixture
async def gateway(open_gateway, start_projector, database_url):  # noqa: F811
    """One that has tables."""
    await start_projector()
    return await open_gateway(database_url=database_url)
