"""The README and the manual, as text."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    """Return a page's fenced blocks in one language."""
    return [text for marked, text in FENCED.findall(read(page)) if marked == language]


def prose(page):
    return FENCED.sub("", read(page))
