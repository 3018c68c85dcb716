"""Takes the manual's Markdown apart: fenced blocks, prose, anchors and links."""

import re
import textwrap
from dataclasses import dataclass

from product import ROOT

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)(```+|~~~+)(.*)\n((?s:.*?))^\1\2\n", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    def commands(self):
        """Of a shell script, or those after a prompt; each on one line, without its comment."""
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language != "sh":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        return [command for line in lines if (command := re.sub(r"(^|\s)#.*", "", line).strip())]


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def prose(text):
    rest = FENCE.sub("", text)
    assert not re.search("```|~~~", rest), "a fence is not closed"
    return rest


def blocks(text):
    prose(text)
    return [Block(found[3].strip(), textwrap.dedent(found[4])) for found in FENCE.finditer(text)]


def inline_code(text):
    return [" ".join(code.split()) for code in re.findall(r"`([^`]+)`", prose(text))]


def anchors(text):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(text):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(text)))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]
