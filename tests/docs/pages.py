"""Reads the samples and the links of a Markdown page."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# A fenced block, or else an indented one, which names no language.
BLOCK = re.compile(
    r"^( *)```(?P<language>.*)\n(?P<fenced>(?s:.*?))^\1```$|(?<=\n\n)(?P<indented>(?: {4}.*\n)+)",
    re.MULTILINE,
)
LINK = re.compile(r"\]\(([^)\s]+)\)")


class Wrong(Exception):
    """The manual says something that is not so."""


@dataclass(frozen=True)
class Item:
    """A sample, whose kind is its language, or a link."""

    page: Path
    line: int
    kind: str
    text: str


def prose(text: str) -> str:
    """The page with its samples blanked, and its lines where they were."""
    return BLOCK.sub(lambda block: "\n" * block[0].count("\n"), text)


def items(page: Path) -> Iterator[Item]:
    text = page.read_text()
    for block in BLOCK.finditer(text):
        body = textwrap.dedent(block["indented"] or block["fenced"])
        yield Item(page, text.count("\n", 0, block.start()) + 1, block["language"] or "", body)
    for number, line in enumerate(prose(text).splitlines(), 1):
        if line.lstrip().startswith(("```", "~~~")):
            yield Item(page, number, "", line)
        for target in LINK.findall(line):
            if "://" not in target:
                yield Item(page, number, "link", target)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_link(link: Item) -> None:
    path, _, anchor = link.text.partition("#")
    target = link.page.parent / path if path else link.page
    if not target.exists():
        raise Wrong(f"there is no {path}")
    if anchor and anchor not in anchors(target):
        raise Wrong(f"{target.name} has no heading for #{anchor}")
