import datetime

import pytest
from pydantic import BaseModel, field_validator

from tests.support.provider import Reply, calls, in_turn
from threadline import Agent
from threadline.errors import InvalidError, SetupError

GOOD = '{"order": 17, "due": "2027-01-02"}'


class Refund(BaseModel):
    order: int
    due: datetime.date

    @field_validator("order")
    @classmethod
    def exists(cls, order):
        if order == 404:
            raise ValueError("no such order")
        if order == 0:
            raise LookupError("a bug in the validator")
        return order


def look() -> str:
    return "seen"


@pytest.mark.parametrize(
    ("first", "complaint"),
    [
        ("Certainly!", "not usable JSON"),
        ('{"order": 17}', "- due: Field required"),
        ('{"order": 404, "due": "2027-01-02"}', "no such order"),
    ],
)
async def test_an_answer_that_does_not_fit_is_sent_back_with_its_flaws(system, first, complaint):
    await system.start(Agent("a", tools=[look], output=Refund), script=in_turn(calls(("look", {})), first, GOOD))
    run = await system.client.run("a", "Refund")
    assert Refund.model_validate(run.output) == Refund(order=17, due=datetime.date(2027, 1, 2))
    assert complaint in system.provider.requests[-1]["messages"][-1]["content"]
    assert not any("tool_choice" in request for request in system.provider.requests)


@pytest.mark.parametrize(
    ("answer", "code", "requests"),
    [
        ("Never.", "invalid_output", 3),
        (Reply("No.", finish="content_filter"), "refusal", 1),
        ('{"order": 0, "due": "2027-01-02"}', "output_check_failed", 1),
    ],
)
async def test_repairs_are_bounded_and_only_asked_for_when_they_could_help(system, answer, code, requests):
    await system.start(Agent("a", output=Refund), script=in_turn(answer))
    run = await system.client.run("a", "Refund")
    assert (run.error.code, len(system.provider.requests)) == (code, requests)


async def test_a_run_may_bring_its_own_schema_and_a_fenced_answer_is_read(system):
    await system.start(Agent("a"), script=in_turn('["one"]', "Here:\n```json\n[1, 2]\n```"))
    run = await system.client.complete("a", "Count", output={"type": "array", "items": {"type": "integer"}})
    assert run.output == [1, 2]
    assert "- 0: 'one' is not of type 'integer'" in system.provider.requests[-1]["messages"][-1]["content"]


async def test_a_pattern_that_would_backtrack_for_ever_is_simply_not_matched(system):
    await system.start(Agent("a"), script=in_turn(f'"{"a" * 200}!"', '"aa"'))
    assert (await system.client.run("a", "Say", output={"pattern": "^(a+)+$"})).output == "aa"


async def test_a_pattern_for_keys_cannot_backtrack_either(system):
    schema = {"patternProperties": {"^(a+)+$": {"type": "integer"}}, "additionalProperties": False}
    await system.start(Agent("a"), script=in_turn(f'{{"{"a" * 200}!": 1}}', '{"aa": "one"}', '{"aa": 1}'))
    assert (await system.client.run("a", "Say", output=schema)).output == {"aa": 1}
    with pytest.raises(InvalidError, match="cannot go with `unevaluatedProperties`"):
        await system.client.run("a", "Say", output=schema | {"unevaluatedProperties": False})


async def test_references_that_double_at_each_level_fail_the_run_and_not_the_worker(system, monkeypatch):
    monkeypatch.setattr("threadline.schema_checks.MAX_STEPS", 1000)
    parts = {str(level): {"allOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(40)}
    await system.start(Agent("a"), script=in_turn("1"))
    run = await system.client.run("a", "Count", output={"$ref": "#/$defs/0", "$defs": parts | {"40": {}}})
    assert (run.error.code, "over 1,000 steps" in run.error.message) == ("output_check_failed", True)


async def test_a_schema_never_makes_the_worker_fetch_an_address(system):
    await system.start(Agent("a"), script=in_turn("1"))
    run = await system.client.run("a", "Count", output={"$ref": f"{system.provider.base_url}/schema"})
    assert run.error.code == "output_check_failed"


async def test_a_bad_output_type_is_refused_where_it_is_written(system):
    with pytest.raises(SetupError, match="checks nothing: 'room'"):
        Agent("a", output={"room": "integer"})
    with pytest.raises(SetupError, match=r"not valid at \$\.type"):
        Agent("a", output={"type": "thing"})
    await system.start(Agent("a"), services=["agent"])
    with pytest.raises(InvalidError, match="pydantic model"):
        await system.client.run("a", "Hi", output="Refund")
