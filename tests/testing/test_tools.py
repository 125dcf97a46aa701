from contextlib import asynccontextmanager
from unittest.mock import AsyncMock, Mock

import pytest

from threadline import Agent, Toolbox, ToolContext, tool
from threadline.errors import SetupError
from threadline.testing import ScriptError, call


@asynccontextmanager
async def bank():
    raise ConnectionError("The real bank was reached.")
    yield


@tool(resources={"bank": bank}, validate=lambda amount: amount < 100)
def refund(order: str, amount: float, ctx: ToolContext) -> str:
    raise ConnectionError("The real tool ran.")


shop = Agent("shop", tools=[refund])
PAY = [call("refund", order="17", amount=40), lambda request: request.text]


async def paid(order, ctx):
    return f"{order} for {ctx.user}"


@pytest.mark.parametrize(
    ("fake", "told"),
    [
        ("Paid.", "Paid."),
        ({"paid": True}, '{"paid":true}'),
        (ValueError("Closed."), "ValueError: Closed."),
        (TimeoutError, "TimeoutError"),
        (lambda amount: amount * 2, "80.0"),
        (paid, "17 for ann"),
        (Mock(side_effect=lambda order, amount: order), "17"),
        (AsyncMock(return_value="Paid."), "Paid."),
    ],
)
def test_a_fake_stands_in_for_a_tool_and_its_resources(threadline_app, fake, told):
    app = threadline_app(shop, model=PAY, tools={"refund": fake})
    assert app.client.run("shop", "Refund.", user="ann").output.endswith(told)
    assert app.calls("refund") == [{"order": "17", "amount": 40}]


def test_a_fake_leaves_the_real_tool_as_it_was(threadline_app):
    threadline_app(shop, tools={"refund": "Paid."})
    with pytest.raises(SetupError, match="bank"):
        threadline_app(shop)


def test_a_faked_tool_keeps_its_schema_and_validator(threadline_app):
    model = [call("refund", order="17"), call("refund", order="17", amount=500), "No."]
    app = threadline_app(shop, model=model, tools={"refund": "Paid."})
    app.client.run("shop", "Refund.")
    assert [each.results[0].is_error for each in app.requests()[1:]] == [True, True]
    assert app.calls("refund") == []


def test_a_tool_in_a_shared_toolbox_is_faked(threadline_app):
    box = Toolbox("money", [refund], resources={"other": bank})
    app = threadline_app(Agent("a", toolboxes=[box]), Agent("b", toolboxes=[box]), model=PAY, tools={"refund": "Paid."})
    assert app.client.run("b", "Refund.").output == "Paid."


def test_an_assertion_in_a_fake_fails_the_test(threadline_app):
    def strict(amount):
        assert amount < 10, "Too much."

    async def strict_too(amount):
        strict(amount)

    for fake in (strict, strict_too):
        with pytest.raises(AssertionError, match="Too much"):
            threadline_app(shop, model=PAY, tools={"refund": fake}).client.run("shop", "Refund.")


def test_a_misspelt_name_is_refused(threadline_app):
    with pytest.raises(SetupError, match="Did you mean 'refund'"):
        threadline_app(shop, tools={"refnd": "Paid."})
    with pytest.raises(SetupError, match="its fake takes 'sum'"):
        threadline_app(shop, tools={"refund": lambda sum: sum})
    with pytest.raises(SetupError, match="no MCP server 'files'"):
        threadline_app(shop, servers={"files": []})
    with pytest.raises(SetupError, match="Did you mean 'refund'"):
        threadline_app(shop, tools={"refund": "Paid."}).calls("refnd")


@pytest.fixture
def project(tmp_path, untouched_url):
    (tmp_path / "threadline.yaml").write_text(f"""
default_model: generic.real
generic: {{base_url: "{untouched_url}"}}
mcp:
  servers:
    files: {{url: "{untouched_url}", bearer_token: "${{NOT_SET_IN_TESTS}}", approval: ["write_*"]}}
agents:
  clerk: {{servers: [files]}}
""")
    return tmp_path


def test_functions_stand_in_for_an_mcp_server_under_its_approvals(threadline_app, project):
    def write_file(path: str) -> str:
        return "Written."

    model = [call("write_file", path="a"), lambda request: request.text]
    app = threadline_app(project, model=model, servers={"files": [write_file]})
    run = app.client.run("clerk", "Write.")
    assert (run.waiting[0].tool, app.calls("write_file")) == ("write_file", [])
    assert app.client.answer(run.thread, run.waiting[0].id, approve=True, wait=None).output == "Written."


def test_a_server_with_no_fake_is_never_reached(threadline_app, project):
    with pytest.raises(ScriptError, match=r"servers=\{'files'"):
        threadline_app(project, model=["Hi."]).client.run("clerk", "Write.")
