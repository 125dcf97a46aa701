import json
import re
from typing import get_args

import pytest
from playwright.async_api import expect

from tests.console.hostile import HOSTILE
from threadline.core.asking import misfit
from threadline.core.events import StepCompleted
from threadline.core.runs import waiting_item
from threadline.core.steps import Ask, Decision, Reason
from threadline_gateway.console import inbox
from threadline_gateway.console.forms import Form
from threadline_gateway.console.pages import templates
from threadline_gateway.console.questions import answer_in, fields_for
from threadline_gateway.roles import OWNER


def calling(tool, **arguments):
    return json.dumps({tool: arguments})


async def decisions(system, thread):
    results = [event.result for event in await system.events(thread) if isinstance(event, StepCompleted)]
    return [result for result in results if isinstance(result, Decision)]


async def test_each_kind_is_answered_in_place(paid, system, key, gateway, browse, photograph):
    client, secret = system.client, await key("approve", "read")
    await client.run("support", calling("refund", order="A17", amount=25), thread="edited")
    await client.run("claims", calling("refund", order=f"{HOSTILE}\u202e", amount=9), thread="denied")
    await client.run("support", calling("wire"), thread="unknown")
    await client.run("thrifty", "echo Hi", thread="budget")
    await client.run("shipping", "A17", thread="form", id="r")
    await client.run("support", calling("ask_human", question="Which colour?"), thread="question", id="r")
    await client.pause("question", "r")
    page = await browse(gateway, "/console/inbox", secret=secret, refusals=[422])
    await expect(page.locator(".waiting")).to_have_count(7)
    await photograph(page, "inbox")

    def card(thread):
        return page.locator(".waiting", has=page.get_by_role("link", name=thread, exact=True))

    async def press(thread, button):
        await card(thread).get_by_role("button", name=button, exact=True).click()
        await expect(card(thread).get_by_role("button", name=button, exact=True)).to_have_count(0)

    await card("form").get_by_label("Street").fill(HOSTILE)  # It must outlast every refresh below.

    await card("edited").get_by_text("Change the arguments").click()
    await card("edited").get_by_label("Arguments").fill("{")
    await card("edited").get_by_role("button", name="Approve").click()
    await expect(card("edited").get_by_role("alert")).to_contain_text("Correct the arguments")
    await card("edited").get_by_label("Arguments").fill('{"order": "A17", "amount": 20}')
    await press("edited", "Approve")

    await expect(card("denied").locator("pre")).to_contain_text("{{ 7 * 7 }}\\u202e")
    await card("denied").get_by_label("Reason").fill("Not ours.")
    await page.keyboard.press("Enter")  # This must not approve.
    await press("denied", "Deny")

    await card("unknown").get_by_text("It went through").click()
    await card("unknown").get_by_label("Result").fill("Wired.")
    await press("unknown", "Use this result")
    await card("budget").get_by_text("Add another amount").click()
    await card("budget").get_by_label("Tokens").fill("90000")
    await press("budget", "Add")
    await press("question", "Resume")
    await press("question", "Decline")

    await card("form").get_by_label("Parcels").fill("2")
    await card("form").get_by_label("Speed").select_option("express")
    await card("form").get_by_label("Signed").select_option("No")
    await card("form").get_by_label("insurance").check()
    await press("form", "Answer")
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    await photograph(page, "inbox-empty")

    assert paid == [("A17", 20)]
    assert await decisions(system, "denied") == [Decision(approve=False, by="key-1", reason="Not ours.")]
    assert await decisions(system, "unknown") == [Decision(resolve="result", result="Wired.", by="key-1")]
    assert await decisions(system, "budget") == [Decision(tokens=90000, by="key-1")]
    assert (await client.get("form", "r", wait=None)).output == {
        "street": HOSTILE,
        "parcels": 2,
        "speed": "express",
        "signed": False,
        "extras": ["insurance"],
        "note": None,
    }


async def test_a_double_click_approves_one_item(paid, system, gateway, browse):
    for order in ("A1", "A2"):
        await system.client.run("support", calling("refund", order=order, amount=1), thread=order)
    page = await browse(gateway, "/console/inbox")
    # The second click comes in the very moment in which the next card takes the place of the first.
    button = await page.get_by_role("button", name="Approve").first.bounding_box()
    place = [button["x"] + 10, button["y"] + 10]
    hit = await page.evaluate_handle(
        """(place) => ({ tag: new Promise((resolve) => new MutationObserver(() => {
            if (!document.querySelector(".waiting + .waiting")) resolve(document.elementFromPoint(...place).tagName);
        }).observe(document.getElementById("items"), { childList: true })) })""",
        place,
    )
    await page.mouse.click(*place)
    assert await hit.evaluate("(hit) => hit.tag") != "BUTTON"
    assert await decisions(system, "A1") == [Decision(approve=True)]


async def test_pages_reach_every_item_and_a_reader_gets_no_form(paid, system, key, gateway, monkeypatch):
    monkeypatch.setattr(inbox, "PAGE", 1)
    for order in ("A1", "A2"):
        await system.client.run("support", calling("refund", order=order, amount=1))
    gateway.headers["authorization"] = f"Bearer {await key('read')}"
    first = (await gateway.get("/console/inbox")).text
    second = (await gateway.get("/console/inbox?after=" + first.partition("?after=")[2].partition('"')[0])).text
    assert ["A1" in first, "A2" in first, "A1" in second, "A2" in second] == [True, False, False, True]
    assert 'name="choice"' not in first


@pytest.mark.parametrize(
    ("schema", "typed", "answer"),
    [
        ({"type": "integer"}, "7", 7),
        ({"type": "string"}, "7", "7"),
        ({"type": "boolean"}, "false", False),
        ({"type": "array", "items": 3}, "[1]", [1]),
        ({"properties": {"a": {"type": ["string", "null"]}}, "required": 5}, "null", {"a": None}),
        ({"properties": {"a": {"oneOf": [{"const": 1, "title": 2}]}, "b": True}}, "1", {"a": 1}),
        ({"properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"type": "string"}}}, "x", {"a": "x"}),
        ({"properties": {"a": {"anyOf": [7], "enum": 3, "$ref": {}}}}, "", {}),
    ],
)
def test_any_schema_gives_a_form(schema, typed, answer):
    assert answer_in(Form([(fields_for(schema)[0].name, typed)]), schema) == answer


@pytest.mark.parametrize("choice", ["retry", "fail"])
async def test_an_unknown_outcome_is_tried_again_or_failed(paid, system, http, choice):
    (item,) = (await system.client.run("support", calling("wire"), thread="t")).waiting
    assert f'value="{choice}"' in (await http.get("/console/chat/t")).text
    assert (await http.post(f"/console/threads/t/answers/{item.id}", data={"choice": choice})).status_code == 204
    assert await decisions(system, "t") == [Decision(resolve=choice)]


@pytest.mark.parametrize("kind", get_args(Reason))
async def test_every_button_of_every_kind_gives_an_answer_that_fits(kind):
    ask = Ask("id", kind, "Well?", arguments={"tokens": 5})
    card = (
        templates().get_template("waiting.html").make_module({"me": OWNER}).waiting(waiting_item("t", "r", ask, 0), "w")
    )
    choices = re.findall(r'name="choice" value="(\w+)"', card)
    assert choices
    for choice in choices:
        form = Form([("choice", choice), ("answer", "Yes."), ("result", "Done."), ("tokens", "5")])
        assert misfit(ask, Decision(**await inbox._decision(None, "t", "id", form))) is None
