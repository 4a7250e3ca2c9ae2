"""Coverage on a terminal: the counts, then the names behind them."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from .._records.measurements import Status
from .results import printable

_MAX_NAMED_RIGHT = 40  # More right answers than this are counted, and named only in the file.


def print_coverage(console: Console, document: dict[str, Any]) -> None:
    console.print(_counts(document))
    for backend in document["backends"]:
        console.print(f"\n{_title(backend)}")
        for line in _names(_cells(document, backend), console.width):
            console.print(line, soft_wrap=True)


def _title(backend: dict[str, Any]) -> str:
    return printable(f"{backend['name']} {backend['version']}")


def _cells(document: dict[str, Any], backend: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"operator": entry["operator"], "category": entry["category"], **cell}
        for entry in document["operators"]
        if (cell := entry["results"].get(backend["name"]))
    ]


def _counts(document: dict[str, Any]) -> Table:
    table = Table("Backend", "Category", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in ("Operators", "Exist", "Run", "Right"):
        table.add_column(heading, justify="right")
    for backend in document["backends"]:
        groups: dict[str, Counter[str]] = defaultdict(Counter)
        for cell in _cells(document, backend):
            groups[cell["category"]][cell["status"]] += 1
        if len(groups) > 1:
            groups["all"] = sum(groups.values(), Counter())
        for index, (category, counts) in enumerate(groups.items()):
            total, right = counts.total(), counts[Status.OK]
            figures = (total, total - counts[Status.MISSING], right + counts[Status.WRONG], right)
            table.add_row("" if index else _title(backend), category, *map(str, figures))
        table.add_section()
    return table


def _names(cells: list[dict[str, Any]], width: int) -> Iterable[str]:
    def listing(label: str, names: list[str]) -> str:
        text = f"{label} ({len(names)}): {', '.join(names)}"
        return textwrap.fill(text, max(width, 40), initial_indent="  ", subsequent_indent="    ")

    for status in Status:
        group = [cell for cell in cells if cell["status"] == status]
        names = [cell["operator"] for cell in group]
        if status is Status.OK and len(names) > _MAX_NAMED_RIGHT:
            yield f"  ok ({len(names)}): every operator that is not named below as failing"
        elif group and status in (Status.OK, Status.MISSING):
            yield listing(status, names)
        elif group:
            yield f"  {status} ({len(names)}):"
            for cell in group:
                line = printable(f"{cell['operator']}: {cell['detail']}")
                yield "    " + textwrap.shorten(line, max(2 * width, 160) - 4, placeholder="...")
    for flag in ("narrowed", "widened", "fallback"):
        if names := [cell["operator"] for cell in cells if flag in cell["flags"]]:
            yield listing(f"flagged {flag}", names)
