import random
import threading

import pytest
from pydantic import BaseModel

from tests.support.provider import Raw, Reply, calls, chunk, in_turn
from threadline import Agent, Delta, workflow
from threadline.core.messages import Message, Text
from threadline.errors import NotFoundError
from threadline_gateway.protocols import happenings as told
from threadline_gateway.protocols.narration import narrate, narrate_new
from threadline_gateway.protocols.writing import Writing


async def hear(narration):
    return [happening async for happening in narration]


def kinds(happenings):
    names = [type(each).__name__ for each in happenings]
    return " ".join(name for name, last in zip(names, [None, *names], strict=False) if name != last)


def standing(happenings):
    """The text that has not been retracted."""
    said = {}
    for each in happenings:
        if isinstance(each, told.Said):
            said[each.reply] = said.get(each.reply, "") + each.text
        elif isinstance(each, told.Retracted):
            del said[each.reply]
    return "".join(said.values())


async def test_a_run_is_told_up_to_its_wait_and_then_from_there(system, refunds):
    first = await hear(await narrate_new(system.client, "support", "[1]", thread="t", id="r"))
    assert kinds(first) == "Opened StateIs ReplyBegan Called ReplyEnded Asked Ended"
    called, asked = first[3], first[5]
    assert (called.tool, called.arguments, asked.call) == ("refund", {"order": 1}, called.call)

    await system.client.answer("t", asked.item.id, approve=False)
    rest = await hear(await narrate(system.client, "t", "r", after_asking=[asked.item.id]))
    assert kinds(rest) == "Opened StateIs Returned ReplyBegan Said ReplyEnded Ended"
    assert rest[2].call == called.call and rest[2].is_denied and standing(rest) == rest[-1].run.output

    again = await hear(await narrate_new(system.client, "support", "[1]", thread="t", id="r"))
    assert kinds(again) == "Opened StateIs ReplyBegan Called ReplyEnded Returned ReplyBegan Said ReplyEnded Ended"
    with pytest.raises(NotFoundError):
        await narrate_new(system.client, "nobody", "Hi")


async def test_a_reader_who_joins_mid_answer_gets_all_of_it(system):
    go = threading.Event()
    await system.start(Agent("a"), script=lambda request: Reply(["One ", go, "two."], reasoning="Hm."))
    first = await narrate_new(system.client, "a", "Hi", thread="t", id="r")
    while not isinstance(piece := await anext(first), told.Said):
        pass
    late = await narrate(system.client, "t", "r")
    go.set()
    assert (piece.text, standing(await hear(first))) == ("One ", "two.")
    assert kinds(heard := await hear(late)) == "Opened StateIs ReplyBegan Thought Said ReplyEnded Ended"
    assert standing(heard) == "One two."


@pytest.mark.parametrize(("again", "retractions"), [("Half way there.", 0), ("Other words.", 1)])
async def test_a_retry_is_seamless_unless_its_words_differ(system, again, retractions):
    await system.start(Agent("a"), script=in_turn(Raw([chunk(content="Half w"), 0.05], drop=True), again))
    heard = await hear(await narrate_new(system.client, "a", "Hi"))
    assert (standing(heard), kinds(heard).count("Retracted")) == (again, retractions)


async def test_typed_outputs_and_workflows_are_told_once_at_the_end(system):
    class Total(BaseModel):
        sum: int

    @workflow
    async def flow(ctx, text: str) -> list[str]:
        return [text]

    await system.start(Agent("a", output=Total), flow, script=in_turn("Four.", calls(("x", "{")), '{"sum": 4}'))
    for _ in range(2):  # The second run records no prompt of its own.
        heard = await hear(await narrate_new(system.client, "a", "Hi", thread="t"))
        assert [each.text for each in heard if isinstance(each, told.Said)] == ['{"sum":4}']
    assert standing(await hear(await narrate_new(system.client, "flow", "Hi"))) == '["Hi"]'


def test_whatever_deltas_are_lost_the_pieces_join_to_the_reply():
    for seed in range(500):
        chance, writing, heard = random.Random(seed), Writing("reply", "r", "1", is_typed=False), []
        attempt = 1
        for _ in range(chance.randint(1, 3)):
            attempt, text, deltas = attempt + chance.randint(0, 1), "", []
            for _ in range(chance.randint(0, 6)):
                deltas.append(Delta("r", "1", attempt, "text", chance.choice(["a", "b", "ab", "😀"]), len(text)))
                text += deltas[-1].text
            for delta in [Delta("r", "1", attempt, "reset"), *deltas]:
                heard += writing.hear(delta) if chance.random() < 0.8 else ()
        assert standing([*heard, *writing.finish(Message("assistant", (Text(text),)))]) == text, seed
