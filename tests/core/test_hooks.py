from tests.support.story import Story, output, reply, spec
from threadline.core.commands import Cancel
from threadline.core.messages import Prompt
from threadline.core.steps import Ruling
from threadline.core.values import Failure

PASS = Ruling()


def hooked(*phases, **options):
    return Story(spec("pay"), hooks=frozenset(phases), **options)


def said(story):
    return [(message.role, message.text) for message in story.thread.messages if message.role != "tool"]


def test_every_phase_is_one_recorded_step_in_order():
    phases = ["run_start", "turn_start", "before_model", "after_model", "before_tool", "after_tool", "turn_end"]
    story = hooked(*phases, "run_end")
    story.start()
    outcomes, order = {"1": reply("", "pay"), "1.1": output("Paid."), "2": reply("Done.")}, []
    while not story.run().has_ended:
        [step] = [step.id for step in story.thread.current.steps.values() if step.state == "running"]
        order.append(step)
        story.report(step, outcomes.get(step, PASS))
    first = ["1/turn_start", "1/before_model", "1", "1/after_model", "1.1/before_tool", "1.1", "1.1/after_tool"]
    second = ["2/turn_start", "2/before_model", "2", "2/after_model", "2/turn_end"]
    assert order == ["run_start", *first, "1/turn_end", *second, "run_end"]
    assert (story.run().output, story.run().usage.input_tokens) == ("Done.", 20)


def test_a_blocked_input_never_joins_the_conversation_and_a_rewritten_one_does():
    story = hooked("run_start")
    story.start("bad", "secret")
    story.report("run_start", Ruling(verdict="block", reason="No."), run="bad")
    story.start("r", "card 4111")
    story.report("run_start", Ruling(input="card ****"))
    assert (story.run("bad").error, said(story)) == (Failure("blocked", "No."), [("user", "card ****")])


def test_a_withheld_reply_is_paid_for_and_tried_again_a_bounded_number_of_times():
    story = hooked("after_model", max_repairs=1)
    story.start()
    for turn in "12":
        assert story.report(turn, reply("rude", "pay"))[0] == f"step.held {turn}"
        story.report(f"{turn}/after_model", Ruling(verdict="retry", reason="Be kind."))
    assert (story.run().error, story.run().usage.input_tokens) == (Failure("blocked", "Be kind."), 20)
    assert "rude" not in str(story.thread.messages) and "Be kind." in said(story)[1][1]


def test_a_hook_rewrites_a_call_before_a_person_sees_it_and_may_only_refuse_their_edit():
    story = hooked("before_tool")
    story.calling(("pay", {"amount": 5}), ("pay", {"amount": 6}))
    story.report("1.1/before_tool", Ruling(verdict="ask", arguments={"amount": 4}))
    story.report("1.2/before_tool", Ruling(verdict="ask"))
    assert [item.arguments for item in story.run().waiting] == [{"amount": 4}, {"amount": 6}]
    story.answer(approve=True, arguments={"amount": 900})
    assert story.report("1.1/before_tool/edited", Ruling(verdict="deny"))[-1] == "step.skipped 1.1"
    story.answer(approve=True, arguments={"amount": 7})
    story.report("1.2/before_tool/edited", Ruling(verdict="ask", arguments={"amount": 1}))
    assert story.last[-1].effect.arguments == {"amount": 7}


def test_a_hook_supplies_or_replaces_a_result():
    story = hooked("before_tool", "after_tool")
    story.calling("pay", "pay")
    story.report("1.1/before_tool", Ruling(verdict="supply", text="cached"))
    story.report("1.2/before_tool", PASS)
    story.report("1.2", Failure("tool_error", "key=abc"))
    story.report("1.2/after_tool", Ruling(text="key=***", is_error=True))
    assert story.results == [("cached", False), ("key=***", True)]


def test_a_tool_that_a_hook_took_away_cannot_be_called():
    story = hooked("before_model")
    story.start()
    story.report("1/before_model", Ruling(prompt=Prompt("p.m", "No tools."), reminders=("Be brief.",)))
    assert said(story)[-1] == ("user", "Be brief.")
    story.report("1", reply("", "pay"))
    assert "There is no tool 'pay'" in story.results[0][0]
    assert story.report("2/before_model", Ruling(prompt="last")) == ["step.completed 2/before_model", "step.started 2"]


def test_a_stop_names_its_reason_and_leaves_the_conversation_closed():
    story = hooked("turn_end")
    story.start()
    story.report("1", reply("Paying.", "pay"))
    story.report("1.1", output("Paid."))
    story.report("1/turn_end", Ruling(verdict="stop", reason="max_rounds"))
    assert (story.run().status, story.run().stop_reason, story.run().output) == ("completed", "max_rounds", "Paying.")
    assert story.thread.messages[-1].role == "assistant"


def test_the_last_hooks_word_an_error_and_see_a_cancel_once():
    story = hooked("run_end")
    story.start()
    story.report("1", Failure("provider_auth", "401"))
    story.report("run_end", Ruling(text="Please try later."))
    assert story.run().error == Failure("provider_auth", "Please try later.")
    story.start("next")
    assert story.send(Cancel("next")) == ["step.failed 1", "step.started run_end"]
    assert story.send(Cancel("next")) == []
    story.report("run_end", Failure("hook_failed", "It raised."), run="next")
    assert story.run("next").status == "cancelled"


def test_a_cancel_does_not_let_out_a_result_that_hooks_have_not_passed():
    story = hooked("after_tool")
    story.calling("pay")
    story.report("1.1", output("secret"))
    story.send(Cancel("r"))
    assert story.results == [("The run was cancelled after this had run, and its result was withheld.", True)]
