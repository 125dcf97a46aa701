import pytest

from tests.projector.histories import History, random_history
from threadline.core.commands import Answer
from threadline.core.runs import view
from threadline_projector.rows import Logged, project


def changes_of(history, start=0):
    return project(Logged(history.address, commit) for commit in history.commits[start:])


@pytest.mark.parametrize("seed", range(0, 300, 30))
def test_the_changes_from_a_whole_log_equal_the_fold(seed):
    for history in map(random_history, range(seed, seed + 30)):
        changes, thread = changes_of(history), history.thread
        key = (thread.address.tenant, thread.address.thread)

        assert changes.threads[thread.address].last_event == thread.position
        assert {row.run: (row.state, row.output, row.error) for row in changes.runs.values()} == {
            run.id: (run.state, run.output, run.error) for run in thread.runs.values()
        }
        assert {row.id for row in changes.waiting.values()} == {
            item.id for run in thread.runs.values() for item in view(thread, "support", run).waiting
        }
        for step in thread.current.steps.values() if thread.current else ():
            row = changes.steps[(*key, thread.current.id, step.id)]
            assert (row.status, row.effect, row.waiting_for) == (step.state, step.effect, step.waiting_for)
            # What hooks have yet to pass is in no row.
            assert (row.result, row.error) == ((None, None) if step.state == "held" else (step.result, step.error))


def test_an_answer_undoes_a_question_in_its_own_batch_and_names_one_from_an_earlier_batch():
    history = History("t").start().reply("refund")
    history.receive(Answer(next(iter(history.thread.asked)), approve=True))

    assert (changes_of(history).waiting, changes_of(history).settled) == ({}, [])
    assert changes_of(history, start=2).settled == [("default", "t", "r1", "1.1/approval")]
