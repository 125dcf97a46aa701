import pytest

from examples.tools.calculator import calculate
from threadline import Agent


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (" (2 + 3) ** 2 / sqrt(16)", 6.25),
        ("-7 // 2 + 7 % 4 - 2 ** -1", -1.5),
        ("round(pi, 2) * max(1, 2)", 6.28),
        ("2 ** 100 + 1", 1267650600228229401496703205377),
        ("(-1) ** (10 ** 100 + 1)", -1),
    ],
)
def test_it_works_out_arithmetic(expression, value):
    assert calculate(expression) == value


@pytest.mark.parametrize(
    ("message", "expressions"),
    [
        ("not supported", ["print(1)", "pi.real", "'a' * 3", "[1]", "2 ^ 3", "1 << 99", "True", "1j", "max(*pi)"]),
        ("too large", ["9 ** 9 ** 9", "2 ** 4000 * 2 ** 4000", "round(1, -10 ** 9)", "1e308 * 10", "exp(1000)"]),
        ("not arithmetic", ["", "2 +", "sqrt()", "round(1, 0.5)"]),
        ("divides by zero", ["1 / 0"]),
        ("in parts", ["1+" * 250 + "1"]),
    ],
)
def test_it_refuses_code_and_unbounded_work(message, expressions):
    for expression in expressions:
        with pytest.raises(ValueError, match=message):
            calculate(expression)


async def test_an_agent_can_use_it(system):
    await system.start(Agent("clerk", tools=[calculate]))
    assert (await system.client.call_tool("clerk", "calculate", {"expression": "6 * 7"})).output == "42"
