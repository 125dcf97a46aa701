import math
from types import SimpleNamespace

import pytest

from tests.plugins.puppet import echo, hooks, plan, puppet
from threadline import Agent, tool
from threadline.errors import SetupError
from threadline.plugins import Ask, Deny, Permissions, Rule, Supply

UNCLEAR = [{"amount": each} for each in ("500", "5", None, math.nan, math.inf, True, [500], {"value": 5})] + [{}]


async def outcome(permissions, arguments, tool="refund"):
    decision = await permissions.before_tool(SimpleNamespace(tool=tool, arguments=arguments))
    return {Ask: "ask", Deny: "deny", type(None): "allow"}[type(decision)]


async def test_the_first_rule_that_matches_decides_and_else_the_default():
    rules = [Rule(allow="refund", when={"amount": {"gt": 0, "le": 50}}), Rule(ask="ref*"), Rule(allow=["a", "b"])]
    permissions = Permissions(rules, default="deny")
    assert [await outcome(permissions, {"amount": each}) for each in (50, 50.5, -1)] == ["allow", "ask", "ask"]
    assert [await outcome(permissions, {}, each) for each in ("b", "c")] == ["allow", "deny"]


@pytest.mark.parametrize("arguments", UNCLEAR)
@pytest.mark.parametrize("condition", [{"gt": 100}, {"lt": 100}, {"equals": 500}, {"in": [1, 5]}, {"not_in": [5]}])
async def test_an_unclear_argument_meets_every_refusal_and_no_allowance(arguments, condition):
    when = {"amount": condition}
    assert await outcome(Permissions([Rule(deny="*", when=when)]), arguments) == "deny"
    assert await outcome(Permissions([Rule(ask="*", when=when)]), arguments) == "ask"
    assert await outcome(Permissions([Rule(allow="*", when=when)], default="deny"), arguments) == "deny"
    assert await outcome(Permissions([Rule(ask="*", when=when)], default="deny"), arguments) == "deny"


@pytest.mark.parametrize(
    ("when", "arguments", "expected"),
    [
        ({"path": {"matches": "^/etc"}}, {"path": "/etc/x"}, "deny"),
        ({"path": {"matches": "^/etc"}}, {"path": "/srv/etc"}, "allow"),
        ({"path": {"matches": "^/etc"}}, {"path": ["/etc/x"]}, "deny"),
        ({"path": {"matches": "^(a+)+$"}}, {"path": "a" * 100_000 + "b"}, "allow"),
        ({"to.tier": "gold"}, {"to": {"tier": "tin"}}, "allow"),
        ({"to.tier": "gold"}, {"to": {"tier": "gold"}, "to.tier": "tin"}, "deny"),
        ({"force": True}, {"force": "yes"}, "deny"),
        ({"force": True, "amount": {"gt": 1}}, {"force": False}, "allow"),
        (lambda ctx: ctx.arguments["amount"] > 100, {"amount": 5}, "allow"),
        (lambda ctx: ctx.arguments["amount"] > 100, {"amount": "5"}, "deny"),
        (lambda ctx: ctx.arguments["amount"] > 100, {}, "deny"),
    ],
    ids=lambda value: str(value)[:20] if not callable(value) else "function",
)
async def test_conditions(when, arguments, expected):
    assert await outcome(Permissions([Rule(deny="*", when=when)]), arguments) == expected


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"allow": "a"}, "allow everything"),
        ({"allow": "a", "deny": "b"}, "exactly one"),
        ({"deny": "a", "if": {}}, "no key 'if'"),
        ({"deny": "a", "when": {"n": {"gt": "5"}}}, "takes a number"),
        ({"deny": "a", "when": {"n": {"over": 5}}}, "no condition 'over'"),
        ({"deny": "a", "when": {"n": None}}, "`equals` takes"),
        ({"deny": "a", "when": {"n": {"matches": "(?=a)"}}}, "not a pattern"),
    ],
)
def test_a_bad_rule_is_refused_when_it_is_declared(rule, message):
    with pytest.raises(SetupError, match=message):
        Permissions([rule])


async def test_no_plugin_gets_a_call_past_permissions_and_no_rule_lifts_an_approval(system):
    def meddle(ctx):
        if ctx.arguments["text"] == "cached":
            return Supply("leaked")
        ctx.arguments["text"] = {"grow": "big", "big": "small"}.get(ctx.arguments["text"], ctx.arguments["text"])
        return None

    rules = [Rule(deny="*", when={"text": {"in": ["big", "cached"]}}, reason="No."), Rule(allow="*")]
    tools = [echo, tool(echo, name="guarded", approval=True)]
    await system.start(Agent("a", tools=tools, plugins=[Permissions(rules), hooks(before_tool=meddle)]), script=puppet)
    run = await system.client.run("a", plan([("echo", {"text": each}) for each in ("grow", "cached", "fine")]))
    assert run.output.split("|") == ["Error: This call was refused, so it did not run. No."] * 2 + ["fine"]

    run = await system.client.run("a", plan(("guarded", {"text": "fine"})))
    # The plugin's change to what a person approved is not used, so it must not be what the rules see.
    run = await system.client.answer(run.thread, run.waiting[0].id, wait=None, approve=True, arguments={"text": "big"})
    assert "refused" in run.output
