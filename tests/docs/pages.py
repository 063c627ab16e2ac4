"""The README, the changelog and the pages under docs/, parsed."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
RUNNABLE = ("sh", "python", "json")
ILLUSTRATIONS = ("", "text", "jsonc")
NOT_RUN = re.compile(r"<!-- not run: .+ -->")


@dataclass
class Block:
    where: str
    language: str
    text: str
    is_exempt: bool


def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks(page):
    """A block is exempt if the line before it is `<!-- not run: REASON -->`."""
    return [
        Block(f"{page.name}:{token.map[0] + 1}", token.info, token.content, bool(NOT_RUN.match(before.content)))
        for before, token in pairwise(_tokens(page))
        if token.type == "fence"
    ]


def examples(page):
    return [block for block in blocks(page) if block.language in RUNNABLE and not block.is_exempt]


def links(page):
    parts = [part for token in _tokens(page) for part in token.children or ()]
    return [part.attrs.get("href") or part.attrs["src"] for part in parts if part.type in ("link_open", "image")]


def anchors(page):
    """As GitHub makes them of headings."""
    titles = [title.content for opening, title in pairwise(_tokens(page)) if opening.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def table_rows(page):
    """Each as the Markdown of its cells."""
    rows = []
    for before, token in pairwise(_tokens(page)):
        if token.type == "tr_open":
            rows.append([])
        elif before.type == "td_open":
            rows[-1].append(token.content)
    return [row for row in rows if row]
