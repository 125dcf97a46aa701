import sys
from pathlib import Path

from playwright.async_api import expect

from tests.console.hostile import HOSTILE
from threadline import Agent, tool

SERVER = Path(__file__).parent.parent / "tools" / "servers" / "plain.py"


async def test_toolboxes_and_servers_show_their_tools_and_whether_they_are_up(system, http, browse, photograph):
    page = await browse(http, "/console/tools")
    await expect(page.get_by_text("No tools yet")).to_be_visible()
    await photograph(page, "tools-empty")

    def refund(order: int) -> str:
        return "Paid."

    refund.__doc__ = HOSTILE
    config = f"""
mcp:
  servers:
    plain: {{command: '{sys.executable}', args: ['{SERVER}']}}
    broken: {{command: '{sys.executable}', args: [-c, pass]}}
"""
    await system.start(Agent("support", tools=[tool(approval=True)(refund)], servers=["plain"]), config=config)
    await page.reload()
    own, plain, broken = (page.get_by_role("region", name=name) for name in ("agent/support", "plain", "broken"))
    await expect(own.locator(".tool-row")).to_have_text(f"refund {HOSTILE} needs approval")
    await expect(plain.locator("header")).to_have_text("plain online MCP server Used by support")
    await expect(broken.locator(".badge").first).to_have_text("failing")
    await photograph(page, "tools")

    await system.stop("tools")
    await page.keyboard.press("/")
    await page.keyboard.type("REFUND\n")
    await expect(page.locator(".toolbox")).to_have_count(1)
    await expect(own.locator(".badge").first).to_have_text("offline")
