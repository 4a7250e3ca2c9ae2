"""Results for the terminal: one backend's times, and its ratio to each of the others."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .._cases import Case, format_shape
from .._records.measurements import CaseResult, RunRecord, Status

_USUAL_AXES = {"batch_norm": 1}  # For the rest it is the last.
_NOISY_SPREAD = 0.2
_NARROWEST_LABELS = 24
_MARKS = {
    "view": ("v", "returned a view of its input"),
    "narrowed": ("n", "answered in a narrower dtype"),
    "widened": ("w", "answered in a wider dtype"),
    "fallback": ("f", "handed the work to NumPy"),
    "host": ("h", "ran on the CPU"),
    "unchecked": ("u", "answer not checked"),
}
_TIE = "~"


class _Column(NamedTuple):
    heading: str
    cells: list[Text]
    ratios: list[float] | None = None  # Those that count towards the summary.

    @property
    def width(self) -> int:
        return 2 + max(len(self.heading), *map(len, self.cells))


def print_cases(console: Console, cases: Sequence[Case]) -> None:
    has_both_modes = len({case.mode for case in cases}) > 1
    rows = [
        (case.suite, case.operator, case.dtype, *[case.mode] * has_both_modes) for case in cases
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        " ".join([*map(str.ljust, row, widths), case.shape_text, case.options_text]).rstrip()
        for row, case in zip(rows, cases, strict=True)
    )
    console.out("\n".join(lines), highlight=False)


def format_results(results: RunRecord) -> str:
    text = io.StringIO()
    plain = Console(file=text, width=100, color_system=None, markup=False, force_jupyter=False)
    print_results(plain, results)
    return text.getvalue().rstrip()


def print_results(
    console: Console,
    results: RunRecord,
    summarise: Callable[[Console, list[CaseResult]], list[CaseResult]] | None = None,
    statistic: str = "median",
) -> None:
    """`summarise` prints some cases in a study's own way, by `statistic`, and returns the rest."""
    _print_heading(console, results, statistic)
    groups: dict[tuple[str, bool], list[CaseResult]] = defaultdict(list)
    for result in summarise(console, results.cases) if summarise else results.cases:
        case = result.case
        unusual = [word for word in (case.mode, case.device) if word not in ("forward", "cpu")]
        # Where opsmith lacks the operator, the ratios are to NumPy, and so need their own table.
        is_ours = case.is_yardstick or "opsmith" not in results.backends
        is_ours = is_ours or not _is_always_missing([result], "opsmith")
        groups[", ".join([case.suite, case.dtype, *unusual]), is_ours].append(result)
    for (title, _), group in groups.items():
        _print_group(console, printable(title), group, results.backends)
    _print_noise_warning(console, results)
    _print_failures(console, results)


def format_time(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{three_figures(seconds * scale)} {unit}"
    return f"{three_figures(seconds)} s"


def case_label(case: Case) -> str:
    """Name the case by what tells it from its neighbours; `--list` gives every option."""
    words = [case.operator, *(value for value in case.options.values() if isinstance(value, str))]
    if case.operator == case.suite and len(words) > 1:  # A study's title has named it.
        del words[0]
    words += map(format_shape, case.shapes)
    usual_axis = _USUAL_AXES.get(case.operator, -1)
    if case.options.get("axis") not in (usual_axis, None):
        words.append(f"axis={case.options['axis']}")
    return printable(" ".join(words))


def printable(text: str) -> str:
    """Keep text from a file or a library from sending commands to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def plain_table(title: str | Text, headings: Sequence[str]) -> Table:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column(title, overflow="fold")
    for heading in headings:
        table.add_column(printable(heading), justify="right", no_wrap=True)
    return table


def three_figures(value: float) -> str:
    decimals = 0 if value >= 99.95 else 1 if value >= 9.995 else 2
    return f"{value:.{decimals}f}"


def _print_heading(console: Console, results: RunRecord, statistic: str) -> None:
    settings = results.settings
    threads, runs = settings.threads, settings.runs
    versions = (f"{name} {facts['version']}" for name, facts in results.backends.items())
    console.print(printable(", ".join(versions)))
    console.print(
        f"{printable(str(results.environment.get('cpu', 'Unknown CPU')))}, "
        f"{threads} thread{'s' * (threads > 1)}, "
        f"{statistic} of {'up to ' * bool(settings.budget_s)}{runs} sample{'s' * (runs > 1)}"
        f"{', transfers included' * settings.include_transfer}"
    )
    for line in results.info.splitlines():
        console.print(printable(line), soft_wrap=True, emoji=False)


def _print_group(
    console: Console, title: str, group: list[CaseResult], backends: Mapping[str, Mapping[str, Any]]
) -> None:
    rows = [result for result in group if not result.case.is_yardstick]
    if not rows:
        return
    timed = [name for name in backends if any(row.median_s(name) for row in rows)]
    subject = next(name for name in ("opsmith", "numpy", *backends) if name in (timed or backends))
    absent = [name for name in backends if name != subject and _is_always_missing(rows, name)]
    peers = [name for name in backends if name not in (subject, *absent)]

    own = _Column(subject, [_cell(row, subject, subject) for row in rows])
    columns = [_peer_column(rows, peer, subject) for peer in peers]
    yardstick = next((result for result in group if result.case.is_yardstick), None)
    notes = [f"Missing in every case: {', '.join(absent)}."] if absent else []
    if yardstick and (yardstick_s := yardstick.median_s("numpy")):
        name = f"np.{yardstick.case.operator}"
        times = [row.median_s(subject) for row in rows]
        ratios = [yardstick_s / time if time else None for time in times]
        columns.append(_Column(name, list(map(format_ratio, ratios)), list(filter(None, ratios))))
        shape = yardstick.case.shape_text.partition(",")[0]
        notes.append(f"{name} on {shape}, the yardstick, takes {format_time(yardstick_s)}.")

    labels = distinct_labels([row.case for row in rows])
    room = console.width - min(max(map(len, [title, *labels])), _NARROWEST_LABELS) - own.width
    for part in _side_by_side(columns, room):
        console.print()
        console.print(_table(title, labels, [own, *part]))
    if columns:
        notes.insert(
            0, f"A ratio is that backend's time over {subject}'s: below 1, {subject} loses."
        )
    for note in (*notes, *_legend(rows, columns)):
        console.print(printable(note))
    # Not our other devices, or other ways into our kernels.
    rivals = [name for name in peers if backends[name].get("library") != "opsmith"]
    if len(rivals) > 1:
        _print_against_fastest(console, rows, subject, rivals)


def _is_always_missing(rows: list[CaseResult], backend: str) -> bool:
    found = (row.measurements.get(backend) for row in rows)
    return all(each is None or each.status is Status.MISSING for each in found)


def distinct_labels(cases: list[Case]) -> list[str]:
    """Add to each short label the options in which its namesakes differ."""
    namesakes = defaultdict(list)
    for case in cases:
        namesakes[case_label(case)].append(set(case.options_text.split()))
    labels = []
    for case in cases:
        label = case_label(case)
        shared = set.intersection(*namesakes[label])
        own = (word for word in case.options_text.split() if word not in shared)
        labels.append(printable(" ".join([label, *own])))
    return labels


def _side_by_side(columns: list[_Column], room: int) -> Iterator[list[_Column]]:
    """Split the columns among as many tables as the terminal's width calls for."""
    part: list[_Column] = []
    for column in columns:
        if part and sum(each.width for each in (*part, column)) > room:
            yield part
            part = []
        part.append(column)
    yield part


def _table(title: str, labels: list[str], columns: list[_Column]) -> Table:
    table = plain_table(title, [column.heading for column in columns])
    for row in zip(labels, *(column.cells for column in columns), strict=True):
        table.add_row(*row)
    if len(labels) > 1 and len(columns) > 1:
        ratios = [column.ratios or [] for column in columns[1:]]
        means = (format_ratio(geometric_mean(each) if each else None) for each in ratios)
        table.add_section()
        table.add_row("geometric mean", "", *means)
        table.add_row("cases lost", "", *map(_losses, ratios))
    return table


def _peer_column(rows: list[CaseResult], peer: str, subject: str) -> _Column:
    ratios = [ratio for row in rows if (ratio := _fair_ratio(row, subject, peer))]
    return _Column(peer, [_cell(row, peer, subject) for row in rows], ratios)


def _fair_ratio(row: CaseResult, subject: str, peer: str) -> float | None:
    """The ratio, if both were right and did the same work: a view is no rival to a copy."""
    ratio = row.speedup(subject, over=peer)
    if ratio is None:
        return None
    ours, theirs = ("view" in row.measurements[name].flags for name in (subject, peer))
    return ratio if ours == theirs else None


def _legend(rows: list[CaseResult], columns: list[_Column]) -> Iterator[str]:
    flags = {flag for row in rows for each in row.measurements.values() for flag in each.flags}
    marks = [f"{mark} {meaning}" for flag, (mark, meaning) in _MARKS.items() if flag in flags]
    if any(cell.plain.startswith(_TIE) for column in columns for cell in column.cells):
        marks.insert(0, f"{_TIE} the 95% interval includes 1")
    if marks:
        yield "; ".join(marks) + "."


def _print_against_fastest(
    console: Console, rows: list[CaseResult], subject: str, peers: list[str]
) -> None:
    by_case = ([_fair_ratio(row, subject, peer) for peer in peers] for row in rows)
    ratios = [min(filter(None, case_ratios)) for case_ratios in by_case if any(case_ratios)]
    print_mean(console, "Against each case's fastest peer", ratios)


def print_mean(console: Console, title: str, ratios: list[float]) -> None:
    if len(ratios) > 1:
        mean = format_ratio(geometric_mean(ratios))
        console.print(
            Text.assemble(f"{title}: geometric mean ", mean, f", {_losses(ratios)} lost.")
        )


def _print_noise_warning(console: Console, results: RunRecord) -> None:
    timed = [m for result in results.cases for m in result.measurements.values() if m.rounds]
    if noisy := sum(measurement.spread > _NOISY_SPREAD for measurement in timed):
        console.print(
            f"\nNoisy: in {noisy} of {len(timed)} timings the quartiles are over "
            f"{_NOISY_SPREAD:.0%} apart.\nStop other programs, or raise --runs.",
            style="yellow",
        )


def _print_failures(console: Console, results: RunRecord) -> None:
    lines = [
        printable(
            f"{name} {measurement.status} on {case_label(result.case)} {result.case.dtype}: "
            f"{measurement.detail}"
        )
        for result in results.cases
        for name, measurement in result.measurements.items()
        if measurement.status.is_fault
    ]
    if lines:
        console.print("\n" + "\n".join(lines), style="red", soft_wrap=True, emoji=False)


def _cell(result: CaseResult, backend: str, subject: str) -> Text:
    measurement = result.measurements.get(backend)
    if measurement is None:
        return format_ratio(None)
    if measurement.median_s is None:
        return Text(measurement.status, "bold red" if measurement.status.is_fault else "dim")
    ratio = result.speedup(subject, over=backend)
    if backend == subject or ratio is None:
        text = Text(format_time(measurement.median_s))
    else:
        text = format_ratio(ratio)
        interval = result.speedup_interval(subject, over=backend)
        if interval and interval[0] <= 1 <= interval[1]:
            text = Text(_TIE + text.plain)
    marks = "".join(_MARKS[flag][0] for flag in measurement.flags if flag in _MARKS)
    return Text.assemble((f"{marks} ", "dim"), text) if marks else text


def format_ratio(ratio: float | None) -> Text:
    if ratio is None:
        return Text("-", "dim")
    digits = three_figures(ratio) if ratio >= 0.1 else f"{ratio:#.2g}"
    return Text(f"{digits}x", "red" if _is_loss(ratio) else "green")


def _is_loss(ratio: float) -> bool:
    return round(ratio, 2) < 1  # As printed, so that 1.00x is never a loss.


def _losses(ratios: list[float]) -> str:
    return f"{sum(map(_is_loss, ratios))}/{len(ratios)}"
