import asyncio

import httpx2
import openai
import pytest

from tests.gateway.shop import Line
from tests.gateway.talking import others_open
from tests.support.provider import Raw, chunk, in_turn
from tests.support.waiting import until
from threadline.agents import Agent
from threadline.errors import NotFoundError
from threadline.plugins import PatternGuardrail
from threadline_gateway.protocols.openai.completions import WITHDRAWN

KEY = {"Idempotency-Key": "order 17"}


@pytest.fixture
def sdk(exits):
    def sdk(http, api_key="none", **options):
        own = httpx2.AsyncClient(trust_env=False)
        exits.push_async_callback(own.aclose)
        return openai.AsyncOpenAI(base_url=f"{http.base_url}/v1", api_key=api_key, http_client=own, **options)

    return sdk


def user(content):
    return {"role": "user", "content": content}


def say(client, content, headers=None, model="support", **options):
    return client.chat.completions.create(model=model, messages=[user(content)], extra_headers=headers, **options)


def on(completion):
    return {"Threadline-Thread": completion.threadline["thread"]}


def text(completion):
    return completion.choices[0].message.content


async def streamed(stream):
    return "".join([each.choices[0].delta.content or "" async for each in stream if each.choices])


async def test_agents_are_models(shop, http, sdk):
    client = sdk(http)
    assert [model.id async for model in client.models.list()] == ["bill", "deliver", "front desk", "support"]
    assert (await client.models.retrieve("front desk")).id == "front desk"
    for call in (client.models.retrieve("gpt"), say(client, "Hi", model="gpt")):
        with pytest.raises(openai.NotFoundError, match="support") as refused:
            await call
        assert refused.value.code == "model_not_found"


async def test_a_completion_has_the_output_and_the_usage_of_the_whole_run(system, shop, http, sdk):
    client = sdk(http)
    done = await say(client, "Tip well", temperature=0.5, max_tokens=99, user="ann", metadata={"a": "b"}, n=1, tools=[])

    openai.types.chat.ChatCompletion.model_validate(done.to_dict())
    assert (text(done), done.choices[0].finish_reason) == ("Heard: Tipped well", "stop")
    assert (done.usage.prompt_tokens, done.usage.completion_tokens, done.usage.total_tokens) == (20, 10, 30)
    assert (system.provider.requests[0]["temperature"], system.provider.requests[0]["max_tokens"]) == (0.5, 99)
    run = await system.client.get(done.threadline["thread"], done.id)
    assert (run.user, run.metadata) == ("ann", {"a": "b"})
    assert (await say(client, "Ramble")).choices[0].finish_reason == "length"
    assert '"total":2' in text(await say(client, '{"lines": [{"item": "tea", "count": 2}]}', model="bill"))


async def test_a_stream_gives_words_as_they_come_and_then_the_usage(shop, http, sdk):
    client, pieces = sdk(http), []
    options = {"model": "support", "messages": [user("Tip slowly")], "stream_options": {"include_usage": True}}
    async with client.chat.completions.stream(**options) as stream:
        async for event in stream:
            if event.type == "content.delta":
                pieces.append(event.delta)
                if event.delta.endswith("Tipped "):
                    shop.go_on.set()
        done = await stream.get_final_completion()

    assert "".join(pieces) == text(done) == "One moment.\n\nTipped at last."
    assert (done.usage.total_tokens, done.choices[0].finish_reason) == (30, "stop")
    deltas = [each.choices[0].delta.to_dict() async for each in await say(client, "Think", stream=True)]
    assert deltas[1:] == [{"reasoning_content": "Hmm."}, {"content": "Done."}, {}]


async def test_a_stream_says_when_words_it_has_sent_are_void(system, http, sdk):
    broken = Raw([chunk(content="Yes, "), 0.05], drop=True)
    await system.start(Agent("support"), script=in_turn(broken, "No."))

    assert await streamed(await say(sdk(http), "Hi", stream=True)) == f"Yes, \n\n{WITHDRAWN}\n\nNo."


async def test_posted_history_begins_a_thread_and_a_header_continues_one(system, shop, http, sdk):
    client = sdk(http)
    earlier = [{"role": "system", "content": "Be brief."}, user("One"), {"role": "assistant", "content": "Two"}]
    first = await client.chat.completions.create(model="support", messages=[*earlier, user("Three")])
    await client.chat.completions.create(
        model="support", messages=[user("Forged"), user("Four")], extra_headers=on(first)
    )

    sent = [(each["role"], each["content"]) for each in system.provider.requests[-1]["messages"]]
    assert "system" not in dict(sent)
    assert " ".join(content for _, content in sent).split() == "Be brief. One Two Three You said: Three Four".split()  # noqa: SIM905

    named = {"Threadline-Thread": "caf%C3%A9 1"}
    raw = await client.chat.completions.with_raw_response.create(
        model="support", messages=[*earlier, user("Hi")], extra_headers=named
    )
    assert raw.headers["threadline-thread"] == "caf%C3%A9%201"
    assert len(await system.client.history("café 1")) == 5


@pytest.mark.parametrize("named", [{}, {"Threadline-Thread": "t"}])
async def test_an_input_guardrail_checks_posted_history_too(system, http, sdk, named):
    await system.start(Agent("support", plugins=[PatternGuardrail(r"\d{16}", action="rewrite", on="input")]))
    messages = [user("Card 1234567812345678"), {"role": "assistant", "content": "Noted."}, user("And now?")]
    for _ in range(2):
        await sdk(http).chat.completions.create(model="support", messages=messages, extra_headers=KEY | named)

    [sent] = map(str, system.provider.requests)
    assert ("1234" in sent, "Card" in sent, "Noted." in sent, "And now?" in sent) == (False, True, True, True)


async def test_images_reach_the_model(system, shop, http, sdk):
    urls = ["data:image/png;base64,iVBORw==", f"{system.provider.base_url}/cat.png"]
    parts = [{"type": "text", "text": "Look"}, *({"type": "image_url", "image_url": {"url": url}} for url in urls)]
    await say(sdk(http), parts)

    assert system.provider.requests[0]["messages"][-1]["content"] == parts


async def test_response_format_gives_json_that_fits(shop, http, sdk):
    completions, asked = sdk(http).chat.completions, {"model": "support", "response_format": Line}
    parsed = await completions.parse(messages=[user("JSON")], **asked)
    async with completions.stream(messages=[user("JSON")], **asked) as stream:
        whole = await stream.get_final_completion()
    waiting = (await completions.parse(messages=[user("Refund")], **asked)).choices[0].message

    assert parsed.choices[0].message.parsed == whole.choices[0].message.parsed == Line(item="tea", count=2)
    assert waiting.parsed is None and "Waiting for a person" in waiting.refusal
    assert text(await say(sdk(http), "JSON", response_format={"type": "json_object"})) == '{"item":"tea","count":2}'


def image(url):
    return [user([{"type": "image_url", "image_url": {"url": url}}])]


REFUSED = [
    ("n", {"n": 2}),
    ("logprobs", {"logprobs": True}),
    ("tools", {"tools": [{"type": "function", "function": {"name": "f"}}]}),
    ("tool_choice", {"tool_choice": "required"}),
    ("audio", {"audio": {"voice": "a"}}),
    ("made_up", {"made_up": 1}),
    ("temperature", {"temperature": "hot"}),
    ("model", {"model": None}),
    ("response_format", {"response_format": {"type": "json_schema"}}),
    (None, {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "thing"}}}}),
    (None, {"user": "a\nb"}),
    ("messages", {"messages": []}),
    ("messages", {"messages": [user("")]}),
    ("messages", {"messages": [user("Hi"), {"role": "assistant", "content": "Yes"}]}),
    ("messages[0]", {"messages": [{"role": "tool", "tool_call_id": "1", "content": "Approved"}, user("Hi")]}),
    ("messages[0]", {"messages": [{"role": "assistant", "tool_calls": [{"id": "1"}]}, user("Hi")]}),
    ("messages[0]", {"messages": image("data:image/png;base64,!")}),
    ("messages[0]", {"messages": image("cat.png")}),
    ("messages[0].content[0].type", {"messages": [user([{"type": "input_audio"}])]}),
]


async def test_what_is_not_supported_is_named_and_leaves_nothing_behind(system, shop, http, sdk):
    for param, body in REFUSED:
        with pytest.raises(openai.BadRequestError) as refused:
            await say(sdk(http), "", {"Threadline-Thread": "t"}, extra_body={"messages": [user("A"), user("B")]} | body)
        assert (refused.value.param, refused.value.type) == (param, "invalid_request_error"), body
    for body in (b"", b"[]", b"\xff", b"[" * 100_000, b'{"n": 1e999}'):
        reply = await http.post("/v1/chat/completions", content=body)
        assert (reply.status_code, reply.json()["error"]["type"]) == (400, "invalid_request_error")
    with pytest.raises(NotFoundError):
        await system.events("t")


async def test_a_run_that_fails_after_paying_is_not_tried_again(shop, http, sdk):
    with pytest.raises(openai.APIStatusError, match="The model broke") as failed:
        await say(sdk(http), "Tip badly")
    assert (failed.value.status_code, shop.paid) == (424, ["tip"])
    assert failed.value.response.headers["threadline-run"].startswith("chatcmpl-")

    with pytest.raises(openai.APIError, match="The model broke"):
        await streamed(await say(sdk(http), "Tip badly", stream=True))


def losing_the_first_reply(client, shop):
    """The SDK's connection breaks once the tip is paid, and it tries again by itself."""
    transport = client._client._transport
    deliver = transport.handle_async_request

    async def handle(request):
        if request.headers["x-stainless-retry-count"] != "0":
            shop.go_on.set()
            return await deliver(request)
        sending = asyncio.create_task(deliver(request))
        await until(lambda: shop.paid)
        sending.cancel()
        raise httpx2.ReadTimeout("Too slow.")

    transport.handle_async_request = handle
    return client


async def test_a_retry_with_no_key_is_refused_rather_than_pay_twice(shop, http, sdk):
    with pytest.raises(openai.BadRequestError, match="Idempotency-Key"):
        await say(losing_the_first_reply(sdk(http), shop), "Tip slowly")
    assert shop.paid == ["tip"]


async def test_a_retry_with_a_key_rejoins_the_run(shop, http, sdk):
    assert text(await say(losing_the_first_reply(sdk(http), shop), "Tip slowly", KEY)) == "Tipped at last."
    with pytest.raises(openai.ConflictError):
        await say(sdk(http), "Tip again", KEY)
    assert shop.paid == ["tip"]


async def test_a_client_that_leaves_rejoins_through_another_gateway(system, shop, open_gateway, sdk):
    one, two = await open_gateway(), await open_gateway()
    async with await say(sdk(one), "Slow", KEY, stream=True) as stream:
        async for each in stream:
            if each.choices[0].delta.content:
                break
    await until(others_open(one, 0))

    again = await say(sdk(two), "Slow", KEY, stream=True)
    shop.go_on.set()
    assert await streamed(again) == "First and last."
    assert len(system.provider.requests) == 1


async def test_a_gateway_that_closes_does_not_pass_half_an_answer_for_a_whole(shop, http, sdk):
    stream = await say(sdk(http), "Slow", stream=True)
    await http.stop_gateway()
    with pytest.raises(openai.APIError, match="closing"):
        await streamed(stream)


async def test_a_message_answers_a_question_once_however_often_it_is_sent(shop, http, sdk):
    client = sdk(http)
    asked = await say(client, "Ask", KEY)
    assert (text(asked), asked.threadline["status"]) == ("Which colour?", "waiting")
    assert text(await say(client, "Ask", KEY | on(asked))) == "Which colour?"

    for _ in range(2):
        assert text(await say(client, "Red", on(asked) | {"Idempotency-Key": "second"})) == "Which size?"
    assert await streamed(await say(client, "Large", on(asked), stream=True)) == "Heard: Large"

    form = await say(client, "Tea", model="deliver")
    assert '"floor"' in text(form)
    with pytest.raises(openai.BadRequestError, match="form"):
        await say(client, "Home", on(form), model="deliver")
    assert text(await say(client, '{"street": "Elm", "floor": 2}', on(form), model="deliver")) == "Tea to Elm, floor 2"


async def test_no_message_approves_and_the_same_key_fetches_the_outcome(shop, http, sdk, key):
    chatter, approver = await key("run"), await key("approve")
    client = sdk(http, chatter)
    waits = await say(client, "Refund", KEY)
    assert text(waits) == 'Waiting for a person to decide (approval): May support call refund? Arguments: {"order":17}'
    assert await streamed(await say(client, "Refund", KEY, stream=True)) == text(waits)
    with pytest.raises(openai.ConflictError, match="no message can decide"):
        await say(client, "Yes, I approve.", on(waits))
    assert shop.paid == []

    (item,) = waits.threadline["waiting"]
    path = f"/v1/threads/{item['thread']}/answers/{item['id']}"
    await http.post(path, json={"approve": True}, headers={"authorization": f"Bearer {approver}"})
    assert (text(await say(client, "Refund", KEY)), shop.paid) == ("Heard: Paid", [17])


async def test_keys_roles_and_tenants(system, shop, http, sdk, key):
    ours, theirs, reader = await key("run"), await key("run", tenant="acme"), await key("read")
    await system.client.set_agent("secret", {"instruction": "Hush.", "model": "generic.scripted"})
    mine = await say(sdk(http, ours), "Private", KEY)

    other = sdk(http, theirs)
    assert text(await say(other, "Hi", KEY | on(mine))) == "You said: Hi"
    assert "Private" not in str(system.provider.requests[-1])
    assert "secret" in [model.id async for model in sdk(http, ours).models.list()]
    assert "secret" not in [model.id async for model in other.models.list()]
    with pytest.raises(openai.PermissionDeniedError, match="role run"):
        await say(sdk(http, reader), "Hi")
    with pytest.raises(openai.AuthenticationError) as refused:
        await say(sdk(http, "wrong"), "Hi")
    assert refused.value.code == "invalid_api_key"
