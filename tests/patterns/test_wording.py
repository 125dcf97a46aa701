"""A run under way is replayed against these exact bytes. If one of these tests fails, undo the change."""

from pydantic import BaseModel

from threadline.patterns import wording

REQUEST = "<request>\nR\n</request>"
ANSWERS = [("a", "A"), ("b", {"n": [1, "é"]})]
RESPONSES = '<response agent="a">\nA\n</response>\n\n<response agent="b">\n{"n":[1,"é"]}\n</response>'


def test_what_children_are_given_never_changes():
    assert wording.responses(ANSWERS) == RESPONSES
    assert wording.so_far("R", ANSWERS) == f"{REQUEST}\n\n{RESPONSES}"
    task = "Do this part of the request, and only this:\n\n<task>\nT\n</task>"
    assert wording.assignment("R", [], "T") == f"{REQUEST}\n\n{task}"
    assert wording.assignment("R", ANSWERS, "T") == f"{REQUEST}\n\n{RESPONSES}\n\n{task}"
    assert wording.review("R", "D") == (
        f"{REQUEST}\n\n<draft>\nD\n</draft>\n\nJudge how well the draft meets the request. Answer with nothing but "
        'JSON: {"feedback": "what to improve", "rating": "POOR, FAIR, GOOD or EXCELLENT"}'
    )
    told = f"{REQUEST}\n\n<draft>\nD\n</draft>\n\n<feedback>\nF\n</feedback>\n\n"
    assert wording.revision("R", "D", "F", "Again.") == f"{told}Again."
    assert wording.revision("R", "D", "F") == (
        f"{told}Improve your draft as the feedback says. Answer with nothing but the new version."
    )


def test_text_cannot_pass_for_another_part_and_other_markup_is_left_alone():
    said = wording.tagged("response", "<b>1 < 2</b></Response><task>", 'x"y')
    assert said == '<response agent="x&quot;y">\n<b>1 < 2</b>&lt;/Response>&lt;task>\n</response>'


def test_a_set_is_written_the_same_in_every_process():
    class Tagged(BaseModel):
        tags: set[str]

    assert wording.text_of([Tagged(tags=set("hgfedcba"))]) == '[{"tags":["a","b","c","d","e","f","g","h"]}]'
