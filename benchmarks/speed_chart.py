"""Draw the README's chart from the "Whole models" table of docs/performance.md.

`make docs` runs it. It times nothing, so each figure is typed in one place.
"""

import argparse
import math
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
TABLE = DOCS / "performance.md"
CHART = DOCS / "speed.svg"
PEERS = ("ONNX Runtime", "OpenVINO")

# The background is the reader's own, so these are mid-tones that show on white and on near black.
INK, WIN, LOSS = "#777d86", "#3d8bd9", "#d9660f"
STYLE: Any = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "opsmith",  # Or the ids are random, and every run changes the file.
}


class Row(NamedTuple):
    model: str
    ratios: tuple[float, ...]  # Each peer's time over opsmith's on one thread, or NaN if it fails.


def read_rows(page: str) -> list[Row]:
    section = page.partition("\n## Whole models\n")[2].partition("\n#")[0]
    table = [
        [cell.strip(" *`") for cell in line.strip("|").split("|")]
        for line in section.splitlines()
        if line.startswith("|") and not line.startswith("| **")  # A bold row is a mean.
    ]
    if len(table) < 3 or not set(PEERS) <= set(table[0]):
        raise ValueError(f'found no table under "Whole models" with the columns {PEERS}')
    header, _, *body = table
    # The columns for one thread come first.
    columns = [header.index(peer) for peer in PEERS]
    return [
        Row(cells[0], tuple(float(cells[column][:-1] or "nan") for column in columns))
        for cells in body
    ]


def describe(rows: list[Row]) -> str:
    """Return the figures as text. The file carries it, which shows whether it is current."""
    return "; ".join(f"{row.model}: {', '.join(map(str, row.ratios))}" for row in rows)


def draw_panel(axes: Any, peer: str, ratios: list[float], span: tuple[float, float]) -> None:
    colours = [WIN if ratio >= 1 else LOSS for ratio in ratios]
    axes.barh(range(len(ratios)), [ratio - 1 for ratio in ratios], 0.68, left=1, color=colours)
    for position, ratio in enumerate(ratios):
        if math.isnan(ratio):
            continue
        wins = ratio >= 1
        axes.annotate(
            f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}",
            (ratio, position),
            xytext=(3 if wins else -3, 0),
            textcoords="offset points",
            ha="left" if wins else "right",
            va="center",
            color=INK if wins else LOSS,
        )
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.set_xscale("log")
    ticks = [tick for tick in (0.5, 1, 1.5, 2, 3, 4, 8) if span[0] < tick < span[1]]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_xlim(span)
    axes.set_title(f"against {peer}", fontsize="medium", loc="left")
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def draw(rows: list[Row]) -> Figure:
    columns = [list(column) for column in zip(*(row.ratios for row in rows), strict=True)]
    # Room for a label at either end. The panels' widths give them one scale.
    spans = [(min(1, *column) / 1.1, max(1, *column) * 1.2) for column in columns]
    figure = Figure(figsize=(9, 0.75 + 0.185 * len(rows)), layout="constrained")
    widths = [math.log(high / low) for low, high in spans]
    panels = figure.subplots(1, len(PEERS), sharey=True, width_ratios=widths)
    for axes, peer, column, span in zip(panels, PEERS, columns, spans, strict=True):
        draw_panel(axes, peer, column, span)
    panels[0].set_yticks(range(len(rows)), [row.model for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    figure.suptitle("opsmith's speed on whole models, on one thread", weight="bold")
    return figure


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Draw the README's chart.")
    parser.add_argument("--out", type=Path, default=CHART, help="an .svg or a .png")
    path = parser.parse_args(argv).out
    rows = read_rows(TABLE.read_text(encoding="utf-8"))
    metadata = {"Description": describe(rows), "Date": None, "Creator": None}
    with matplotlib.rc_context(STYLE):
        draw(rows).savefig(path, transparent=True, metadata=metadata)


if __name__ == "__main__":
    main()
