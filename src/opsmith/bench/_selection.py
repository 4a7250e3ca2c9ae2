"""From names, shapes, axes and dtypes to the cases to run."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ._cases import Case, Shape
from ._errors import UsageError, unknown_name
from ._operators import OPERATORS, UnfitCaseError, describe_inputs
from ._suites import CASES, QUICK_SELECTION

DTYPES = ("float16", "float32", "float64")
SUITE_NAMES = tuple(dict.fromkeys(case.suite for case in CASES))
OPERATOR_NAMES = tuple(dict.fromkeys(case.operator for case in CASES if not case.is_yardstick))

_CUSTOM_SUITE = "custom"
_MAX_RANK = 32  # NumPy 1's limit.
_REFERENCE_BYTES = 4 * 8  # A float64 copy, the reference, and two temporaries in the comparison.
_COPIES_PER_BACKEND = 3  # Input, result and one in transit.


@dataclass
class Selection:
    cases: list[Case] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # What was left out, and why.


def select(
    names: Sequence[str] = (),
    *,
    shapes: Sequence[str] = (),
    axes: Sequence[int] = (),
    dtypes: Sequence[str] = (),
    max_elements: int | None = None,
) -> Selection:
    """Choose cases by suite or operator, and vary them. Raise UsageError if none is left."""
    for dtype in dtypes:
        if dtype not in DTYPES:
            raise unknown_name("dtype", dtype, DTYPES)

    selection = Selection()
    cases = [case for name in names or QUICK_SELECTION for case in _named_cases(name)]
    if shapes:
        cases = list(_with_shapes(cases, shapes, selection.skipped))
    if axes and cases:
        cases = _with_axes(cases, axes)
    if dtypes:
        cases = [replace(case, dtype=dtype) for dtype in dtypes for case in cases]

    for case in {case.key: case for case in cases}.values():
        try:
            _check_fit(case, max_elements)
        except UnfitCaseError as reason:
            selection.skipped.append(f"{case.operator} {case.shape_text}: {reason}")
        else:
            selection.cases.append(case)

    selection.skipped = list(dict.fromkeys(selection.skipped))
    if all(case.is_yardstick for case in selection.cases):
        raise UsageError("\n  ".join(["no case is left to run:", *selection.skipped]))
    return selection


def require_memory(cases: Iterable[Case], backend_count: int) -> None:
    """Refuse, before anything is allocated, a case that is sure to exhaust this machine."""
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for case in cases:
        copies = _COPIES_PER_BACKEND * backend_count
        per_element = _REFERENCE_BYTES + copies * np.dtype(case.dtype).itemsize
        needed = per_element * sum(spec.size for spec in describe_inputs(case))
        if needed > available:
            raise UsageError(
                f"{case.operator} {case.shape_text} needs about {needed // 10**9:,} GB to check "
                f"and time, but this machine has {available // 10**9:,} GB of memory"
            )


def _named_cases(name: str) -> list[Case]:
    if name not in SUITE_NAMES + OPERATOR_NAMES:
        raise unknown_name("suite or operator", name, SUITE_NAMES + OPERATOR_NAMES)
    return [case for case in CASES if name in (case.suite, case.operator)]


def _parse_shapes(text: str) -> tuple[Shape, ...]:
    size = r"[1-9][0-9]{0,17}"
    shape = rf"{size}(x{size}){{0,{_MAX_RANK - 1}}}"
    if not re.fullmatch(rf"{shape}(,{shape})*", text):
        raise UsageError(
            f"--shape {text!r} is not a shape. Write positive sizes as in 64x128, "
            "or data and weight as in 64x128,32x128."
        )
    return tuple(tuple(map(int, part.split("x"))) for part in text.split(","))


def _with_shapes(cases: list[Case], texts: Sequence[str], skipped: list[str]) -> Iterator[Case]:
    for name in dict.fromkeys(case.operator for case in cases if not case.is_yardstick):
        operator = OPERATORS[name]
        for text in texts:
            shapes = _parse_shapes(text)
            if len(shapes) != operator.shape_count:
                wanted = "one shape" if operator.shape_count == 1 else "data and weight shapes"
                skipped.append(f"{name} {text}: it takes {wanted}, as in {operator.example}")
                continue
            try:
                variants = operator.variants(*shapes)
            except UnfitCaseError as reason:
                skipped.append(f"{name} {text}: {reason}")
                continue
            yield from (Case(_CUSTOM_SUITE, name, shapes, options) for options in variants)


def _with_axes(cases: list[Case], axes: Sequence[int]) -> list[Case]:
    if not any("axis" in case.options for case in cases):
        raise UsageError("--axis was given, but none of the selected operators takes an axis")
    return [
        replace(case, options={**case.options, "axis": axis}) if "axis" in case.options else case
        for case in cases
        for axis in axes
    ]


def _check_fit(case: Case, max_elements: int | None) -> None:
    largest = max(spec.size for spec in describe_inputs(case))
    if max_elements is not None and largest > max_elements:
        raise UnfitCaseError(f"{largest:,} elements is over --max-elements")
