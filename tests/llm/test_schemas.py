"""How each format asks for an answer that fits a schema."""

import pytest
from pydantic import BaseModel, Field

from tests.llm.wires import HI, TOOL, encoded


class Line(BaseModel):
    title: str


class Order(BaseModel):
    lines: list[Line]
    note: str | None = None


class Tree(BaseModel):
    branches: list["Tree"]


class Bounded(BaseModel):
    count: int = Field(ge=1)


class Defaulted(BaseModel):
    count: int = 1


class Open(BaseModel):
    counts: dict[str, int]


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


@pytest.mark.parametrize(
    ("provider", "model", "field", "inner"),
    [
        ("openai", "gpt-4.1", "response_format", "json_schema"),
        ("responses", "gpt-5.5", "text", "format"),
        ("anthropic", "claude-opus-5-5", "output_config", "format"),
    ],
)
def test_a_schema_is_enforced_beside_tools_and_forces_none(provider, model, field, inner):
    sent = encoded(HI, provider=provider, model=model, tools=(TOOL,), output_schema=Order.model_json_schema())

    assert sent[field][inner]["schema"] == closed(
        lines={"type": "array", "items": closed(title={"type": "string"})},
        note={"anyOf": [{"type": "string"}, {"type": "null"}]},
    )
    assert (len(sent["tools"]), sent.get("tool_choice")) == (1, None)


@pytest.mark.parametrize(
    "schema",
    [
        *(model.model_json_schema() for model in (Tree, Bounded, Defaulted, Open)),
        {"type": "array", "items": {"type": "string"}},
        {"type": "object", "properties": {"anything": True}},
    ],
)
def test_a_schema_that_strict_mode_cannot_express_is_stated_in_the_instruction(schema):
    sent = encoded(HI, provider="openai", instruction="Help.", output_schema=schema)

    assert "response_format" not in sent
    assert sent["messages"][0]["content"].startswith("Help.\n\nYour final answer must be only JSON")


@pytest.mark.parametrize(
    ("provider", "tools", "is_enforced"), [("ollama", (), True), ("ollama", (TOOL,), False), ("generic", (), False)]
)
def test_other_providers_are_told_the_schema_and_enforce_it_only_where_tools_lose_nothing(provider, tools, is_enforced):
    sent = encoded(HI, provider=provider, tools=tools, output_schema=Line.model_json_schema())

    assert ("response_format" in sent) == is_enforced
    assert '"required":["title"]' in sent["messages"][0]["content"]
