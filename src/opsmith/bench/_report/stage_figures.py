"""The binary study's charts, as PNG files beside the report."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._files import explaining_os_errors, refuse_foreign, write_atomically
from .._records.measurements import RunRecord
from .._records.stages import BLAS, FUSED, LINES, STAGES, Grid, Line, Size, find_grids
from .figures import COLOURS, FULL_COLOUR, SLOWER_TO_FASTER, drawable, format_time, label_log_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SOFTWARE = "opsmith report"  # Kept in each picture; no file that lacks it is replaced.
_PANELS_ACROSS = 5
_MOST_PANELS = 40
_MOST_LABELLED = 24  # Cells along a side of the heat map.


def write_stage_pictures(runs: Sequence[RunRecord], out: Path) -> list[Path]:
    """Save the charts of each run that has the stages, if Matplotlib is there to draw them."""
    grids = [(results, grid) for results in runs for grid in find_grids(results.cases)]
    if not grids or find_spec("matplotlib") is None:
        return []
    paths = []
    for number, (results, grid) in enumerate(grids, 1):
        threads = results.settings.threads
        facts = [grid.dtype, grid.device, str(results.environment.get("cpu", "unknown CPU"))]
        facts += [f"{threads} thread{'s' * (threads > 1)}"]
        facts += ["transfers included"] * results.settings.include_transfer
        facts += ["BLAS on the CPU"] * (grid.device != "cpu")
        for name, content in _render_all(grid, drawable(", ".join(facts))):
            paths.append(out / f"binary-{name}{f'-{number}' * (number > 1)}.png")
            _save(paths[-1], content)
    return paths


def _render_all(grid: Grid, caption: str) -> Iterator[tuple[str, bytes]]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    charts: dict[str, Callable[[Figure, Grid], str]] = {
        "stages-by-outputs": partial(_draw_stages, "outputs", "inputs"),
        "stages-by-inputs": partial(_draw_stages, "inputs", "outputs"),
        "speedup": _draw_speedups,
    }
    for name, draw in charts.items():
        content = io.BytesIO()
        with rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
            figure = Figure(layout="constrained", dpi=110)
            figure.suptitle(f"{draw(figure, grid)}\n{caption}")
            figure.savefig(content, format="png", metadata={"Software": _SOFTWARE})
        yield name, content.getvalue()


def _save(path: Path, content: bytes) -> None:
    with explaining_os_errors(f"cannot write {path}"):
        refuse_foreign(path, lambda head: f"Software\0{_SOFTWARE}".encode() in head)
        write_atomically(path, content)


def _draw_stages(varied: str, fixed: str, figure: "Figure", grid: Grid) -> str:
    """Draw a panel for each value of one size, against the other."""
    values = getattr(grid, fixed)
    values = values[:: math.ceil(len(values) / _MOST_PANELS)]
    across = min(len(values), _PANELS_ACROSS)
    down = math.ceil(len(values) / across)
    figure.set_size_inches(max(3 * across, 8), 2.5 * down + 1.2)
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, value in zip(panels, values, strict=False):
        sizes = sorted(size for size in grid.results if getattr(size, fixed) == value)
        places = [getattr(size, varied) for size in sizes]
        for line, colour in zip(LINES, COLOURS, strict=False):
            times = [grid.time(line, size) or math.nan for size in sizes]
            style = ".-" if line in STAGES else ".--" if line == BLAS else "o-"
            axes.plot(
                *(places, times, style),
                color="black" if line == BLAS else colour,
                linewidth=1 if line in STAGES else 2,
                markersize=3,
                label=line.label,
            )
        axes.set_title(f"{value} {fixed}", fontsize=9)
        axes.spines[["top", "right"]].set_visible(False)
    if any(grid.time(line, size) for line in LINES for size in grid.results):
        panels[0].set_yscale("log")
        for axes in panels:
            label_log_axis(axes, "y", format_time)
    for axes in panels[len(values) :]:
        axes.set_axis_off()
    for axes in panels[len(values) - across : len(values)]:
        axes.set_xlabel(varied.capitalize())
        axes.tick_params(labelbottom=True)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    return f"Binary matrix-vector product: the time of each stage against the number of {varied}"


def _draw_speedups(figure: "Figure", grid: Grid) -> str:
    across, down = (min(len(sizes), _MOST_LABELLED) for sizes in (grid.inputs, grid.outputs))
    figure.set_size_inches(max(0.7 * across + 1.6, 8), max(0.3 * down + 1.6, 3))
    for axes, line in zip(figure.subplots(1, len(FUSED)), FUSED, strict=True):
        _draw_heat_map(axes, grid, line)
    return "Binary matrix-vector product: speed-up over float32 BLAS; blue is faster, orange slower"


def _draw_heat_map(axes: "Axes", grid: Grid, line: Line) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    inputs, outputs = grid.inputs, grid.outputs
    ratios = np.array([[grid.speedup(line, Size(o, i)) or np.nan for i in inputs] for o in outputs])
    scale = LinearSegmentedColormap.from_list("speed-up", SLOWER_TO_FASTER)
    axes.imshow(
        np.log2(ratios), scale, vmin=-FULL_COLOUR, vmax=FULL_COLOUR, aspect="auto", origin="lower"
    )
    if max(ratios.shape) <= _MOST_LABELLED:
        for y, x in np.argwhere(np.isfinite(ratios)):
            text = f"{ratios[y, x]:.{2 if ratios[y, x] < 0.995 else 1}f}"
            axes.text(x, y, text, ha="center", va="center", fontsize=7)
    for axis, sizes in ((axes.xaxis, inputs), (axes.yaxis, outputs)):
        step = math.ceil(len(sizes) / _MOST_LABELLED)
        axis.set_ticks(range(0, len(sizes), step), list(map(str, sizes[::step])), fontsize=7)
    axes.set(title=line.label.capitalize(), xlabel="Inputs", ylabel="Outputs", frame_on=False)
    axes.tick_params(length=0)
