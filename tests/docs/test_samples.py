"""Every fenced block of the manual, run as its reader would. docs/contributing.md gives the rules."""

import re
import shutil

import pytest

from tests.docs import runners
from tests.docs.pages import PAGES, ROOT, Block, blocks
from tests.docs.shell import fits

WITH_NO_KEY = {"docs/tutorial.md"}


async def begin(desk, page, text):
    """What the manual takes for granted: the app that `init` writes, and a thread t1 in which a refund was approved."""
    if page not in WITH_NO_KEY:
        desk.env["OPENAI_API_KEY"] = "docs"
    for folder in ("examples", "deploy"):
        if f"{folder}/" in text:
            shutil.copytree(ROOT / folder, desk.root / folder, ignore=shutil.ignore_patterns(".threadline", "demo"))
    await desk.must("threadline init")
    first_use = re.search(r'(thread="|"thread": ")?\bt1\b', text)
    if first_use and not first_use[1]:  # Else the page begins that thread itself.
        await desk.deploy()
        run = await desk.client.run("support", "Please refund order 17.", thread="t1", user="ann")
        await desk.client.answer("t1", run.waiting[0].id, approve=True, by="ann", wait=None)


@pytest.mark.parametrize("page", [each for each in PAGES if blocks(each)])
async def test_the_samples_of_a_page_run_in_order(desk, page):
    await begin(desk, page, "".join(each.text for each in blocks(page)))
    for block in blocks(page):
        try:
            await runners.run(desk, block)
        except Exception as error:
            error.add_note(f"In the sample at {block}")
            raise


BROKEN = {
    "no language": ("", "threadline run support Hi", "No runner claims"),
    "a command as a drawing": ("text", "threadline run support Hi", None),
    "a flag that is gone": ("sh", "threadline run support Hi --no-such-flag", "No such option"),
    "a route that is gone": ("sh", "curl localhost:8700/v1/nothing", "404"),
    "a target that is gone": ("sh", "make nothing", None),
    "another's server": ("sh", "curl http://elsewhere.invalid/", "Nothing stands for"),
    "other output": ("console", "$ threadline run support Hi\nGoodbye.\n", "printed"),
    "an unknown field": ("json", '{"ready": true, "missing": [], "checks": {}, "colour": 1}', "fits nothing"),
    "an unknown key": ("yaml", "colour: red", "not a known key"),
    "a tool that raises": ("python", "from threadline import tool\n@tool\ndef t() -> str:\n    return typo", "typo"),
}


@pytest.mark.parametrize(("language", "text", "complaint"), BROKEN.values(), ids=BROKEN)
async def test_a_broken_sample_fails(desk, language, text, complaint):
    await begin(desk, "", "")
    with pytest.raises(Exception, match=complaint) as caught:
        await runners.run(desk, Block("", 1, language, text))
    assert complaint or caught.type is AssertionError


def test_output_may_differ_only_in_numbers_ids_and_spacing():
    assert fits("run-0dc16e9df963b0201  1.2s ━━\n...\nend", "run-aaaaaaaaaaaaaaaaa 34ms ━\nmore\nend")
    assert not fits("completed 1.2s", "failed 1.2s")
