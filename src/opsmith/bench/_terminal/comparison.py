"""A comparison of two runs, for the terminal."""

from collections import Counter
from collections.abc import Sequence
from statistics import geometric_mean

from rich.console import Console
from rich.text import Text

from .._records.comparison import Change, Comparison, Outcome
from .._records.measurements import Measurement, Settings
from .results import distinct_labels, format_time, plain_table, printable

_MOST_LISTED = 10  # Of the rows that call for no action.
_USUAL = ("float32", "forward", "cpu")
_STYLES = {
    Outcome.BROKEN: "bold red",
    Outcome.SLOWER: "bold red",
    Outcome.FIXED: "green",
    Outcome.FASTER: "green",
    Outcome.INCONCLUSIVE: "yellow",
    Outcome.UNCHANGED: "dim",
}


def print_comparison(console: Console, comparison: Comparison) -> None:
    for outcome in Outcome:
        if changes := [change for change in comparison.changes if change.outcome is outcome]:
            _print_changes(console, outcome, changes)
    _print_other_work(console, comparison.changes)
    _print_some(console, "Only in OLD, and not compared", comparison.only_old)
    _print_some(console, "Only in NEW, and not compared", comparison.only_new)

    counts = Counter(change.outcome for change in comparison.changes)
    tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome])
    console.print(f"{tally or 'Neither run has a time for the cases that they share'}.")
    if ratios := [change.ratio for change in comparison.changes if change.ratio]:
        console.print(f"New time over old, geometric mean: {geometric_mean(ratios):.2f}x.")
    if counts[Outcome.INCONCLUSIVE]:
        console.print(
            f"To settle inconclusive cases, run both again {_remedy(comparison)}.", soft_wrap=True
        )
    if count := len(comparison.regressions):
        console.print(f"{count} confirmed regression{'s' * (count > 1)}.", style="bold red")
    else:
        console.print("No confirmed regression.")


def _remedy(comparison: Comparison) -> str:
    unsettled = (each for each in comparison.changes if each.outcome is Outcome.INCONCLUSIVE)
    fewest = min(len(run.rounds) for each in unsettled for run in (each.old, each.new))
    if fewest < Settings.rounds:
        return f"with --runs {Settings.runs}: some had only {fewest} round{'s' * (fewest > 1)}"
    return "on a quieter machine"


def _print_changes(console: Console, outcome: Outcome, changes: list[Change]) -> None:
    changes.sort(key=lambda change: change.ratio or 1, reverse=outcome is not Outcome.FASTER)
    is_routine = outcome in (Outcome.INCONCLUSIVE, Outcome.UNCHANGED)
    labelled = list(zip(changes, distinct_labels([change.case for change in changes]), strict=True))
    shown = labelled[:_MOST_LISTED] if is_routine else labelled
    title = Text(outcome, _STYLES[outcome])
    table = plain_table(title, ["backend", "old", "new", "new/old", "95% interval"])
    for change, label in shown:
        table.add_row(
            _label(change, label),
            printable(change.backend),
            _time(change.old),
            _time(change.new),
            f"{'*' * change.has_drifted}{change.ratio:.2f}x" if change.ratio else "-",
            "{:.2f}-{:.2f}".format(*change.interval) if change.interval else "-",
        )
    console.print(table)
    if len(shown) < len(changes):
        console.print(f"and {len(changes) - len(shown)} more, with lower ratios")
    if any(change.has_drifted for change, _ in shown):
        console.print("* The machine's speed differed; the ratio omits what that may explain.")
    if outcome is Outcome.BROKEN:
        for change, label in shown:
            line = f"{change.backend} on {_label(change, label)}: {change.new.detail}"
            console.print(printable(line), soft_wrap=True)
    console.print()


def _print_other_work(console: Console, changes: Sequence[Change]) -> None:
    """A call that now returns a view or a narrower dtype is faster for doing less."""
    lines = [
        f"{change.backend} {change.case.key}: {_flags(change.old)}, and now {_flags(change.new)}"
        for change in changes
        if change.ratio and set(change.old.flags) != set(change.new.flags)
    ]
    _print_some(console, "The flags differ, so the work may differ too", lines)


def _flags(measurement: Measurement) -> str:
    return " ".join(measurement.flags) or "no flag"


def _print_some(console: Console, title: str, lines: Sequence[str]) -> None:
    if lines:
        console.print(f"{title}: {len(lines)}")
        for line in lines[:_MOST_LISTED]:
            console.print(f"  {printable(line)}", soft_wrap=True)
        console.print("  ...\n" if len(lines) > _MOST_LISTED else "")


def _label(change: Change, label: str) -> str:
    case = change.case
    unusual = [w for w in (case.dtype, case.mode, case.device) if w not in _USUAL]
    return " ".join([label, *map(printable, unusual)])


def _time(measurement: Measurement) -> str:
    return format_time(measurement.median_s) if measurement.median_s else measurement.status
