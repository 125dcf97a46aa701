"""A scripted reply as each wire format writes it. `calls` are (id, name, arguments as text)."""

import json

SIGNATURE = "signed-by-the-script"


def named(type, **fields):
    """One event of a Responses or Anthropic stream."""
    return f"event: {type}\ndata: {json.dumps({'type': type, **fields})}\n\n"


def text_of(reply):
    return "".join(piece for piece in reply.text if isinstance(piece, str))


def chat_document(reply, calls):
    tool_calls = [{"id": id, "type": "function", "function": {"name": n, "arguments": a}} for id, n, a in calls]
    message = {"content": text_of(reply), "reasoning_content": reply.reasoning, "tool_calls": tool_calls}
    choice = {"index": 0, "message": message, "finish_reason": reply.finish or ("tool_calls" if calls else "stop")}
    return {"choices": [choice], "usage": {"prompt_tokens": reply.usage[0], "completion_tokens": reply.usage[1]}}


def responses_document(reply, calls):
    output = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE})
    if text := text_of(reply):
        output.append({"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": text}]})
    output += [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": n, "arguments": a} for id, n, a in calls
    ]
    return {"status": "incomplete" if reply.finish == "length" else "completed", "output": output, **_usage(reply)}


def responses_stream(reply, calls, pieces):
    response = responses_document(reply, calls)
    yield named("response.reasoning_summary_text.delta", delta=reply.reasoning)
    for piece in pieces:
        yield named("response.output_text.delta", delta=piece) if isinstance(piece, str) else piece
    for item in response["output"]:
        yield named("response.output_item.done", item=item)
    yield named(f"response.{response['status']}", response=response)


def anthropic_document(reply, calls):
    content = [{"type": "thinking", "thinking": reply.reasoning, "signature": SIGNATURE}] if reply.reasoning else []
    content.append({"type": "text", "text": text_of(reply)})
    content += [{"type": "tool_use", "id": id, "name": name, "input": json.loads(text)} for id, name, text in calls]
    return {"type": "message", "content": content, "stop_reason": _stop_reason(reply), **_usage(reply)}


def anthropic_stream(reply, calls, pieces):
    thinking = [("thinking", reply.reasoning), ("signature", SIGNATURE)]
    blocks = [({"type": "thinking"}, thinking)] if reply.reasoning else []
    blocks.append(({"type": "text"}, [("text", piece) for piece in pieces]))
    blocks += [({"type": "tool_use", "id": id, "name": n, "input": {}}, [("partial_json", a)]) for id, n, a in calls]
    yield named("message_start", message={"content": [], "usage": {"input_tokens": reply.usage[0]}})
    for index, (block, deltas) in enumerate(blocks):
        yield named("content_block_start", index=index, content_block=block)
        for field, value in deltas:
            delta = {"type": f"{field.replace('partial', 'input')}_delta", field: value}
            yield named("content_block_delta", index=index, delta=delta) if isinstance(value, str) else value
        yield named("content_block_stop", index=index)
    yield named("message_delta", delta={"stop_reason": _stop_reason(reply)}, usage={"output_tokens": reply.usage[1]})
    yield named("message_stop")


def _stop_reason(reply):
    return "max_tokens" if reply.finish == "length" else reply.finish or ("tool_use" if reply.calls else "end_turn")


def _usage(reply):
    return {"usage": {"input_tokens": reply.usage[0], "output_tokens": reply.usage[1]}}
