from tests.support.story import Story, output, spec
from threadline.workflows.context import WorkflowContext
from threadline.workflows.replay import Replay


def test_a_kept_workflow_goes_on_after_another_worker_began_the_step_that_it_was_waiting_to_begin():
    kept, worker = {}, "one"

    def program(draft, run):
        if worker not in kept:
            kept[worker] = Replay(
                run, story.agent, lambda replay: WorkflowContext(replay, draft.thread, None).tool("pay")
            )
        kept[worker].advance(draft)

    story = Story(spec("pay", approval=True), program=program)
    story.start()
    worker = "two"
    story.answer(approve=True)
    worker = "one"
    assert story.report("2", output("paid")) == ["step.completed 2", "run.completed"]
