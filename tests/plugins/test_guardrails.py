import json

from tests.plugins.puppet import echo, hooks, plan, puppet
from tests.support.provider import Reply, in_turn
from threadline import Agent, Delta, tool
from threadline.plugins import Block, Guardrail, PatternGuardrail, Retry, Rewrite, Stop, guardrail


def no_secrets(text):
    return "secret" not in text


async def test_an_input_is_blocked_or_rewritten_before_any_model_sees_it(system):
    @guardrail("input")
    def sign(text, ctx):
        return Rewrite(f"{ctx.user}: {text}")

    cards = PatternGuardrail(r"\d{16}", on="input", action="rewrite", replacement=r"\0")
    await system.start(Agent("a", guardrails=[no_secrets, sign]), Agent("b", guardrails=[cards]), script=puppet)
    run = await system.client.run("a", "a secret", thread="t")
    assert (run.error.code, run.error.message) == ("blocked", "It did not pass guardrail(no_secrets).")
    assert (await system.client.run("a", "Hi", thread="t", user="ann")).output == "ann: Hi"
    assert "secret" not in json.dumps(system.provider.requests)
    run = await system.client.run("b", {"cards": ["is 4111111111111111", 4111111111111111], "n": 1})
    assert json.loads(run.output) == {"cards": [r"is \0", r"\0"], "n": 1}


async def test_an_output_is_not_streamed_before_it_passes_even_beside_a_call(system):
    ran = []

    async def act() -> str:
        ran.append(True)
        return "done"

    script = in_turn(Reply("the secret is out", (("act", {}),), reasoning="a secret plan"), "secret again", "Fine now.")
    again = Guardrail(lambda text: None if no_secrets(text) else Retry("Keep it."), on="output")
    await system.start(Agent("a", tools=[act], guardrails=[again]), script=script)
    updates = [update async for update in system.client.stream("a", "Hi")]
    assert (updates[-1].output, ran) == ("Fine now.", [])
    assert "secret" not in repr(updates) and not any(isinstance(update, Delta) for update in updates)
    assert "Keep it." in system.provider.requests[-1]["messages"][-1]["content"]

    system.provider.script = in_turn("secret")
    run = await system.client.run("a", "Hi")
    assert (run.error.code, run.error.message, run.usage.output_tokens) == ("blocked", "Keep it.", 15)


async def test_no_plugin_undoes_a_guardrail_wherever_it_is_listed(system):
    def at(phase, act):
        return {phase: lambda ctx: act(ctx) if ctx.metadata["at"] == phase else None}

    meddler = hooks(
        **at("after_model", lambda ctx: setattr(ctx, "text", "a secret")),
        **at("turn_end", lambda ctx: Stop(output={"note": "a secret"})),
        **at("run_end", lambda ctx: setattr(ctx, "output", "a secret")),
    )
    hide = PatternGuardrail("secret", on="output", action="rewrite")
    await system.start(Agent("a", plugins=[hide, meddler]), Agent("b", plugins=[meddler], guardrails=[no_secrets]))
    for phase in ("after_model", "turn_end", "run_end"):
        run = await system.client.run("a", "Hi", metadata={"at": phase})
        assert run.output in ("a [redacted]", {"note": "a [redacted]"})
        updates = [update async for update in system.client.stream("b", "Hi", metadata={"at": phase})]
        assert (updates[-1].error.code, updates[-1].output) == ("blocked", None)
        assert phase == "turn_end" or "a secret" not in repr(updates)


async def test_a_rewrite_is_made_once_and_an_escape_does_not_hide_a_typed_output(system):
    sign = Guardrail(lambda text: Rewrite(f"{text} Bye."), on="output")
    typed = Agent("typed", output=list[str], guardrails=[PatternGuardrail("secret", on="output")])
    await system.start(Agent("a", guardrails=[sign]), typed, script=puppet)
    assert (await system.client.run("a", "Hi.")).output == "Hi. Bye."
    assert (await system.client.run("typed", r'["\u0073ecret"]')).error.code == "blocked"


async def test_arguments_are_rewritten_refused_or_blocked_and_a_persons_edit_is_checked_too(system):
    @guardrail("arguments", tools=["echo", "ask"])
    async def check(arguments):
        return {"loud": Rewrite({"text": "quiet"}), "odd": Retry("Again."), "bad": Block("No.")}.get(arguments["text"])

    tools = [echo, tool(echo, name="free"), tool(echo, name="ask", approval=True)]
    await system.start(Agent("a", tools=tools, guardrails=[check]), script=puppet)
    wanted = [("echo", {"text": "loud"}), ("echo", {"text": "odd"}), ("free", {"text": "bad"})]
    run = await system.client.run("a", plan(wanted))
    assert run.output == "quiet|Error: This call was refused, so it did not run. Again.|bad"
    assert (await system.client.run("a", plan(("echo", {"text": "bad"})))).error.code == "blocked"

    run = await system.client.run("a", plan(("ask", {"text": "loud"})))
    assert run.waiting[0].arguments == {"text": "quiet"}
    run = await system.client.answer(run.thread, run.waiting[0].id, wait=None, approve=True, arguments={"text": "loud"})
    assert "may not be changed" in run.output


async def test_a_question_to_a_person_is_output_and_the_answer_is_input(system):
    guardrails = [PatternGuardrail(r"\d{4}", action="rewrite"), no_secrets]
    await system.start(Agent("a", human_input=True, guardrails=guardrails))

    async def ask(question):
        system.provider.script = in_turn(Reply("", (("ask_human", {"question": question}),)), "Thanks.")
        return await system.client.run("a", "Hi")

    async def answer(run, text):
        return await system.client.answer(run.thread, run.waiting[0].id, text=text, wait=None)

    assert (await ask("Is it a secret?")).error.code == "blocked"
    run = await ask("Is it 4111?")
    assert run.waiting[0].text == "Is it [redacted]?"
    assert (await answer(run, "No, 5222.")).output == "Thanks."
    assert system.provider.requests[-1]["messages"][-1]["content"] == "No, [redacted]."

    run = await answer(await ask("Which?"), "A secret.")
    assert run.error.code == "blocked"
    assert "secret" not in repr(await system.client.history(run.thread))
