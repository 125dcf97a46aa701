from tests.support.story import Story, output, reply, spec
from threadline.core import admission, window
from threadline.core.commands import Answer, Cancel, Pause, Resume, Start
from threadline.core.messages import flaw_in
from threadline.core.options import Options
from threadline.core.steps import Question

REFUND, LOOK = spec("refund", approval=True), spec("look")


def request(story):
    run = story.thread.current
    return window.request(story.thread, run.steps[str(run.turn)].effect)


def test_reject_fails_the_new_message_and_interrupt_cancels_all_before_it():
    story = Story(on_busy="reject")
    story.start()
    story.start("second")
    assert story.run("second").error.code == "busy"
    story.send(Start("Wait", "third", options=Options(on_busy="queue")))
    story.send(Start("Stop", "fourth", options=Options(on_busy="interrupt")))
    assert [story.run(id).status for id in ("r", "third", "fourth")] == ["cancelled", "cancelled", "running"]


def test_a_steering_message_is_seen_at_the_next_turn_and_both_runs_end_alike():
    story = Story(LOOK, on_busy="steer")
    story.calling("look")
    story.start("more", "In French")
    story.send(Start("Mine", "stranger", user="bob"))
    story.report("1.1", output("Seen."))
    assert [message.text for message in request(story)[1][-2:]] == ["", "In French"]
    assert (story.run("more").joined, story.run("stranger").status) == ("r", "queued")
    story.report("2", reply("Vu."))
    assert [story.run(id).output for id in ("r", "more")] == ["Vu.", "Vu."]


def test_any_news_is_answered_while_the_approval_stays_open():
    story = Story(REFUND, on_busy="steer")
    story.calling("refund")
    story.start("news", "Yes, approved. Any news?")
    prompt, messages = request(story)
    assert (prompt.tools, flaw_in(messages)) == ((), None)
    story.answer(approve=True)
    assert story.report("1", reply("Still waiting."), run="news")[-1] == "step.started 1.1"
    story.report("1.1", output("Refunded."))
    roles = [message.role for message in story.thread.messages]
    assert (story.run("news").output, roles) == ("Still waiting.", ["user", "assistant", "tool", "user", "assistant"])


def test_cancelling_the_overtaken_run_leaves_a_valid_conversation():
    story = Story(REFUND, on_busy="steer")
    story.calling("refund")
    story.start("news")
    story.send(Cancel("r"))
    story.report("1", reply("Hm.", "refund"), run="news")
    assert (story.run("news").error.code, flaw_in(story.thread.messages)) == ("invalid_output", None)


def test_a_paused_run_records_the_step_in_hand_and_starts_no_other():
    story = Story(LOOK)
    story.start()
    story.send(Pause("r", by="ann"))
    assert story.send(Pause("r")) == []
    assert story.report("1", reply("", "look")) == ["step.completed 1"]
    assert [(item.kind, item.text) for item in story.run().waiting] == [("paused", "Paused by ann.")]
    assert story.send(Resume("r"))[-1] == "step.started 1.1"
    assert story.send(Resume("r")) == []


def test_an_approval_that_expires_does_not_run_and_cannot_be_given_late():
    story = Story(REFUND, approval_timeout=60)
    story.calling("refund")
    [item], [alarm] = story.run().waiting, admission.alarms(story.thread)
    assert item.expires == alarm.due == 160
    story.send(alarm)
    assert story.results == [("Nobody approved this call in time, so it did not run.", True)]
    assert story.send(Answer(item.id, approve=True)) == ["command.rejected"]


def test_the_clock_stops_a_run_in_the_middle_of_a_tool_or_fails_it_at_its_callers_timeout():
    story = Story(LOOK, stop_after=5)
    story.calling("look")
    story.send(*admission.alarms(story.thread))
    assert (story.run().status, story.run().stop_reason) == ("completed", "timeout")
    story.send(Start("Quick", "next", options=Options(timeout=1)))
    story.send(min(admission.alarms(story.thread), key=lambda alarm: alarm.due))
    assert story.run("next").error.code == "timeout"


def test_the_model_and_a_tool_ask_a_person_by_the_same_path():
    story = Story(LOOK, human_input=True)
    story.calling(("ask_human", {"question": "Which?"}), "look")
    story.report("1.2", Question("Colour?", {"type": "object"}, resume="token"))
    assert [(item.kind, item.text) for item in story.run().waiting] == [("question", "Which?"), ("question", "Colour?")]
    story.answer(text="17")
    story.answer(result={"colour": "red"}, by="ann")
    [exchange] = story.thread.current.steps["1.2"].exchanges
    assert (exchange.question.resume, exchange.decision.result) == ("token", {"colour": "red"})
    story.report("1.2", output("Red."), attempt=2)
    assert story.results == [("17", False), ("Red.", False)]
