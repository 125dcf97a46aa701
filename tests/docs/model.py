"""The model behind every sample. It calls the tools that it is asked for, and fits its answer to any schema."""

import json
import re

from tests.support.provider import calls

EVERYTHING = "Try every tool."
NAMED = {"timezone": "UTC", "time": "12:00"}
SCALARS = {"string": "17", "integer": 17, "number": 25, "boolean": True, "null": None}


def example(schema, root=None):
    """A value that fits a JSON Schema."""
    root = root or schema
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    if "anyOf" in schema:
        return example(schema["anyOf"][0], root)
    if schema.get("type") == "object":
        wanted = {
            name: part for name, part in schema.get("properties", {}).items() if name in schema.get("required", ())
        }
        return {name: NAMED.get(name.rpartition("_")[2]) or example(part, root) for name, part in wanted.items()}
    if schema.get("type") == "array":
        return [example(schema.get("items", {}), root)]
    return SCALARS[schema.get("type", "string")]


async def script(request):
    messages = request.get("messages", [])
    asked = max((at for at, each in enumerate(messages) if _is_a_question(each)), default=0)
    question, since = json.dumps(messages[asked : asked + 1]), json.dumps(messages[asked + 1 :])
    for tool in (each.get("function", each) for each in request.get("tools", ())):
        is_wanted = EVERYTHING in question or tool["name"].removesuffix("s") in question.lower()
        if is_wanted and f'"name": "{tool["name"]}"' not in since:
            return calls((tool["name"], example(tool.get("parameters") or tool["input_schema"])))
    schema = _output_schema(request)
    if schema is None:
        return "Done."
    known = re.search(r"The agents are: (\w+)", question)  # A plan that names no agent comes back with their names.
    return json.dumps(example(schema)).replace('"17"', f'"{known[1]}"' if known else '"17"')


def _is_a_question(message):
    return message["role"] == "user" and "tool_result" not in json.dumps(message)


def _output_schema(request):
    if enforced := request.get("response_format", {}).get("json_schema"):
        return enforced["schema"]
    instruction = "".join(each["content"] for each in request.get("messages", ()) if each["role"] == "system")
    stated = re.search(r"JSON Schema[^{]*", instruction)
    return stated and json.JSONDecoder().raw_decode(instruction, stated.end())[0]
