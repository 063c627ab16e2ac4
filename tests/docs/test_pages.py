from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import ILLUSTRATIONS, PAGES, ROOT, RUNNABLE, anchors, blocks, links

MOST_EXEMPT_BLOCKS = 5


def resolves(page, link):
    parts = urlsplit(link)
    target = page.parent / unquote(parts.path) if parts.path else page
    return bool(parts.scheme) or (target.exists() and (not parts.fragment or parts.fragment in anchors(target)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_relative_link_and_anchor_resolves(page):
    assert not [link for link in links(page) if not resolves(page, link)]


def test_a_broken_link_is_noticed(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# `GET /x`, again\n\n[a](#get-x-again) [b](#get) [c](a.md#no) ![d](d.png)\n"
    )
    assert [resolves(page, link) for link in links(page)] == [True, False, False, False]


def test_the_readme_leads_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in links(ROOT / "README.md")}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_few_blocks_escape_being_run():
    every = [block for page in PAGES for block in blocks(page)]
    assert not [block.where for block in every if block.language not in RUNNABLE + ILLUSTRATIONS]
    assert sum(block.is_exempt for block in every) <= MOST_EXEMPT_BLOCKS
