"""Results for the terminal: one backend's times, and its ratio to each of the others."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import geometric_mean

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ._cases import Case, format_shape
from ._results import CaseResult, Results

_USUAL_AXES = {"batch_norm": 1}  # For the rest it is the last.
_NOISY_SPREAD = 0.2


def print_cases(console: Console, cases: Sequence[Case]) -> None:
    for case in cases:
        line = f"{case.suite:<7}{case.operator:<16}{case.dtype:<8}{case.shape_text}"
        console.print(f"{line} {case.options_text}".rstrip(), soft_wrap=True)


def print_results(console: Console, results: Results) -> None:
    subject = "opsmith" if "opsmith" in results.backends else next(iter(results.backends))
    peers = [name for name in results.backends if name != subject]
    _print_heading(console, results, subject, peers)

    groups: dict[str, list[CaseResult]] = defaultdict(list)
    for result in results.cases:
        groups[f"{result.case.suite}, {result.case.dtype}"].append(result)
    for title, group in groups.items():
        _print_group(console, title, group, subject, peers)
    _print_noise_warning(console, results)
    _print_failures(console, results)


def format_time(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{_three_figures(seconds * scale)} {unit}"
    return f"{_three_figures(seconds)} s"


def _three_figures(value: float) -> str:
    decimals = 0 if value >= 99.95 else 1 if value >= 9.995 else 2
    return f"{value:.{decimals}f}"


def _print_heading(console: Console, results: Results, subject: str, peers: list[str]) -> None:
    threads, runs = results.settings.threads, results.settings.runs
    console.print(", ".join(f"{name} {it['version']}" for name, it in results.backends.items()))
    console.print(
        f"{results.environment['cpu']}, {threads} thread{'s' * (threads > 1)}, "
        f"median of {runs} sample{'s' * (runs > 1)}"
    )
    if results.info:
        console.print(results.info)
    if peers:
        console.print(f"A ratio is that backend's time over {subject}'s: below 1, {subject} loses.")


def _print_group(
    console: Console, title: str, group: list[CaseResult], subject: str, peers: list[str]
) -> None:
    rows = [result for result in group if not result.case.is_yardstick]
    if not rows:
        return
    yardstick = next((result for result in group if result.case.is_yardstick), None)
    yardstick_s = yardstick.median_s("numpy") if yardstick else None

    headings = [subject, *peers]
    lines = [[_cell(row, name, subject) for name in headings] for row in rows]
    ratios = [[row.speedup(subject, over=peer) for row in rows] for peer in peers]
    if yardstick and yardstick_s:
        headings.append(f"np.{yardstick.case.operator}")
        times = [row.median_s(subject) for row in rows]
        ratios.append([yardstick_s / time if time else None for time in times])
        for line, ratio in zip(lines, ratios[-1], strict=True):
            line.append(_ratio(ratio))

    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column(title, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    for row, line in zip(rows, lines, strict=True):
        table.add_row(_label(row.case), *line)
    if ratios:
        _add_summary(table, [[ratio for ratio in column if ratio] for column in ratios])

    console.print()
    console.print(table)
    if yardstick and yardstick_s:
        shape = format_shape(yardstick.case.shapes[0])
        console.print(
            f"{headings[-1]} on {shape}, the yardstick, takes {format_time(yardstick_s)}."
        )
    if len(peers) > 1:
        _print_against_fastest(console, rows, subject, peers)


def _add_summary(table: Table, columns: list[list[float]]) -> None:
    """Sum up each column over the cases that both sides got right."""
    means = (_ratio(geometric_mean(ratios) if ratios else None) for ratios in columns)
    table.add_section()
    table.add_row("geometric mean", "", *means)
    table.add_row(
        "cases lost", "", *(f"{_count_losses(ratios)}/{len(ratios)}" for ratios in columns)
    )


def _print_against_fastest(
    console: Console, rows: list[CaseResult], subject: str, peers: list[str]
) -> None:
    by_case = ([row.speedup(subject, over=peer) for peer in peers] for row in rows)
    ratios = [min(filter(None, case_ratios)) for case_ratios in by_case if any(case_ratios)]
    if ratios:
        lost = f", {_count_losses(ratios)}/{len(ratios)} lost."
        mean = _ratio(geometric_mean(ratios))
        console.print(
            Text.assemble("Against each case's fastest peer: geometric mean ", mean, lost)
        )


def _print_noise_warning(console: Console, results: Results) -> None:
    timed = [m for result in results.cases for m in result.measurements.values() if m.rounds]
    if noisy := sum(measurement.spread > _NOISY_SPREAD for measurement in timed):
        console.print(
            f"\nNoisy: in {noisy} of {len(timed)} timings the quartiles are over "
            f"{_NOISY_SPREAD:.0%} apart.\nStop other programs, or raise --runs.",
            style="yellow",
        )


def _print_failures(console: Console, results: Results) -> None:
    lines = [
        f"{name} {measurement.status} on {_label(result.case)} {result.case.dtype}: "
        f"{measurement.detail}"
        for result in results.cases
        for name, measurement in result.measurements.items()
        if measurement.status.is_fault
    ]
    if lines:
        console.print("\n" + "\n".join(lines), style="red", soft_wrap=True)


def _label(case: Case) -> str:
    """Name the case by what tells it from its neighbours; `--list` gives every option."""
    words = [case.operator, *(value for value in case.options.values() if isinstance(value, str))]
    words += map(format_shape, case.shapes)
    usual_axis = _USUAL_AXES.get(case.operator, -1)
    if case.options.get("axis", usual_axis) != usual_axis:
        words.append(f"axis={case.options['axis']}")
    return " ".join(words)


def _cell(result: CaseResult, backend: str, subject: str) -> Text:
    measurement = result.measurements[backend]
    if measurement.median_s is None:
        return Text(measurement.status, "bold red" if measurement.status.is_fault else "dim")
    ratio = result.speedup(subject, over=backend)
    if backend == subject or ratio is None:
        return Text(format_time(measurement.median_s))
    return _ratio(ratio)


def _ratio(ratio: float | None) -> Text:
    if ratio is None:
        return Text("-", "dim")
    digits = _three_figures(ratio) if ratio >= 0.1 else f"{ratio:#.2g}"
    return Text(f"{digits}x", "red" if _is_loss(ratio) else "green")


def _is_loss(ratio: float) -> bool:
    return round(ratio, 2) < 1  # As printed, so that 1.00x is never a loss.


def _count_losses(ratios: list[float]) -> int:
    return sum(map(_is_loss, ratios))
