"""A bar chart of one sweep, as HTML that needs no network."""

import html
import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from opsmith.bench._errors import UsageError
from opsmith.bench._files import explaining_os_errors, write_atomically
from opsmith.bench._report.extra import require

from ._warnings import warn

_Row = Mapping[str, Any]


def draw_one_plot(
    name: str,
    data: Sequence[_Row],
    mode: str = "file",
    filename: str | os.PathLike[str] = "demo.html",
    info: str | None = None,
) -> None:
    """Chart each backend's speed-up on each config of `data`, one sweep's list of rows.

    The baseline is NumPy or, where it has no time, the backend that has the most. Mode `'file'`
    writes an HTML fragment to `filename`; any other mode draws in the running notebook.
    """
    is_list = isinstance(data, Sequence) and len(data) > 0
    if not is_list or not all(isinstance(row, Mapping) and "config" in row for row in data):
        raise UsageError(
            "data must be a list of rows that each have a 'config', such as "
            f"test_operators(...)[{name!r}]"
        )
    chart = _figure(name, data, info).to_html(
        full_html=False,
        include_plotlyjs=True,
        default_height="520px",
        config={"displaylogo": False},
    )
    if mode == "file":
        _write(Path(filename), f'<meta charset="utf-8">\n{chart}\n')
    else:
        _show_in_notebook(chart)


def _figure(name: str, rows: Sequence[_Row], info: str | None) -> Any:
    require("plotly")
    import plotly.graph_objects as go

    times = _times_by_backend(rows)
    baseline = "numpy" if "numpy" in times else max(times, key=lambda b: len(times[b]), default="")
    labels = ["<br>".join(_plain(f"{k}={v}") for k, v in row["config"].items()) for row in rows]
    figure = go.Figure()
    for backend, stats in times.items():
        shared = [number for number in stats if number in times[baseline]]
        speedups = [times[baseline][number][0] / stats[number][0] for number in shared]
        hover = [
            f"{labels[number]}<br>{stats[number][0] * 1e3:.4g} ms, "
            f"std {stats[number][1] * 1e3:.2g} ms<br>speed-up {speedup:.3g}"
            for number, speedup in zip(shared, speedups, strict=True)
        ]
        figure.add_bar(
            name=_plain(backend), x=shared, y=speedups, hovertext=hover, hoverinfo="text+name"
        )
    if not times:
        figure.add_annotation(text="No backend has a time", showarrow=False, xref="paper", x=0.5)
    figure.update_layout(
        template="plotly_white",
        title_text=_plain(f"{name} ({info})" if info else name),
        showlegend=True,
        # By position, since two random configs may be equal.
        xaxis={
            "tickvals": list(range(len(rows))),
            "ticktext": labels,
            "range": [-0.5, len(rows) - 0.5],
        },
        yaxis_title_text=_plain(f"Speed-up over {baseline}" if baseline else ""),
    )
    return figure


def _times_by_backend(rows: Sequence[_Row]) -> dict[str, dict[int, tuple[float, float]]]:
    """Return each backend's mean and deviation by row number, where it has them."""
    times: dict[str, dict[int, tuple[float, float]]] = {}
    for number, row in enumerate(rows):
        for backend, stat in row.items():
            if backend != "config" and stat[0]:
                times.setdefault(backend, {})[number] = (stat[0], stat[1] or 0.0)
    return times


def _plain(text: object) -> str:
    """Plotly reads tags in its labels."""
    return html.escape(str(text), quote=False)


def _write(path: Path, text: str) -> None:
    with explaining_os_errors(f"cannot write the chart to {path}"):
        write_atomically(path, text.encode(errors="backslashreplace"))


def _show_in_notebook(chart: str) -> None:
    try:
        is_running = import_module("IPython").get_ipython() is not None
    except ImportError:
        is_running = False
    if is_running:
        import_module("IPython.display").display({"text/html": chart}, raw=True)
    else:
        warn("nothing was drawn, since no notebook is running; mode='file' writes the chart out")
