import pytest

from threadline.core.events import Commit
from threadline.core.ownership import Verdict, judge


@pytest.mark.parametrize(
    ("agent", "cursor", "lease", "is_gone", "verdict"),
    [
        ("a", 5, None, False, Verdict.ACKNOWLEDGE),
        ("a", 9, 3, False, Verdict.ACKNOWLEDGE),
        ("a", 9, 5, False, Verdict.CLAIM),
        ("a", 4, None, False, Verdict.CLAIM),
        ("a", 4, 3, False, Verdict.DEFER),
        ("a", 4, 3, True, Verdict.CLAIM),
        (None, 0, None, False, Verdict.CLAIM),
        ("other", 9, None, False, Verdict.REJECT),
    ],
)
def test_the_verdict_on_message_five(agent, cursor, lease, is_gone, verdict):
    head = Commit(1, "id", 1, 0.0, agent, 1, cursor, lease)
    assert judge(head, "a", 5, lease_is_gone=is_gone) is verdict
