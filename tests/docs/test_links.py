import os
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, links


def target_of(page, link):
    path = unquote(urlsplit(link).path)
    return os.path.relpath((ROOT / page).parent / path, ROOT) if path else page


@pytest.mark.parametrize("page", PAGES)
def test_every_link_within_the_repository_leads_to_a_file_and_a_heading(page):
    def is_broken(link):
        target, anchor = target_of(page, link), urlsplit(link).fragment
        return not (ROOT / target).exists() or (anchor and anchor not in anchors(target))

    assert [each for each in links(page) if not urlsplit(each).scheme and is_broken(each)] == []


def test_the_readme_lists_every_page():
    listed = {target_of("README.md", each) for each in links("README.md")}
    assert [each for each in PAGES if each.startswith("docs/") and each not in listed] == []
