"""From names, shapes, axes and dtypes to the cases to run."""

import operator as builtin_operators
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._cases import Case, Shape, format_shape
from .._catalogue import OPERATORS
from .._catalogue.entry import Operator
from .._catalogue.families import UnfitCaseError, require
from .._errors import UsageError
from . import case_builder as build
from .names import SUITE_NAMES, check_dtype, check_mode, implied_options, operator_name
from .request import Request
from .shapes import is_random, parse_shapes
from .suite_file import is_suite_file, read_suite_file
from .suites import CASES, COVERAGE_SIZE, QUICK_SELECTION, RANDOM_COVERAGE_SIZE

_NO_REFERENCE = "not in the installed NumPy, whose answer is needed"
_NAMES_SHOWN = 6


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
    mode: str = "forward",
    device: str = "cpu",
) -> Selection:
    """Choose cases by suite, operator or file, and vary them. Raise UsageError if none is left."""
    check_mode(mode)
    for dtype in dtypes:
        check_dtype(dtype)
    for text in shapes:
        parse_shapes(text)

    chooser = _Chooser(max_elements, device)
    for name in names or QUICK_SELECTION:
        for request in _requests(name):
            chooser.add(
                replace(
                    request,
                    shapes=shapes or request.shapes,
                    axes=axes or request.axes,
                    dtypes=dtypes or request.dtypes,
                    mode=request.mode or mode,
                )
            )
    selection = chooser.finish()
    if all(case.is_yardstick for case in selection.cases):
        raise UsageError("\n  ".join(["no case is left to run:", *selection.skipped]))
    if axes and not any("axis" in case.options for case in selection.cases):
        raise UsageError("--axis was given, but none of the selected operators takes an axis")
    return selection


def coverage_cases(names: Sequence[str] = ()) -> list[Case]:
    """Return one small case for each of these operators, or of the operators of these suites."""
    operators: dict[str, Operator] = {}
    options: dict[str, dict[str, str]] = {}
    for name in names or ["all"]:
        for each in (each for request in _requests(name) for each in request.names):
            operators |= {operator.name: operator for operator in _named_operators(each)}
            if implied := implied_options(each):
                options[operator_name(each)] = implied
    cases = [
        build.with_options(_small_case(operator), options.get(name, {}))
        for name, operator in operators.items()
        if operator.has_reference
    ]
    if not cases:
        raise UsageError(f"{', '.join(operators)}: {_NO_REFERENCE}")
    return cases


def make_case(
    name: str,
    shapes: Sequence[Shape] | None = None,
    /,
    *,
    dtype: str | None = None,
    mode: str = "forward",
    device: str = "cpu",
    **options: Any,
) -> Case:
    """Return exactly this case, a small one if no size is given, or raise UsageError."""
    operator, options = OPERATORS[operator_name(name)], implied_options(name) | options
    check_mode(mode)
    if dtype is not None:
        check_dtype(dtype)
    try:
        require(operator.has_reference, _NO_REFERENCE)
        case = _small_case(operator)
        if shapes is not None:
            given = tuple(_checked_shape(shape) for shape in shapes)
            case = build.build_cases(operator, build.reshape_to_fit(operator, given))[0]
        dtype = build.choose_dtype(operator, dtype or case.dtype, adapt=False)
        case = _with_options(replace(case, dtype=dtype, mode=mode, device=device), options)
        build.check_operator(operator, dtype, mode)
        build.check_case(case)
    except UnfitCaseError as reason:
        raise UsageError(f"{operator.name}: {reason}") from None
    return case


def _checked_shape(shape: Shape) -> Shape:
    shape = tuple(map(builtin_operators.index, shape))
    fits = 1 <= len(shape) <= build.MAX_RANK and min(shape) > 0
    require(fits, f"a shape has 1 to {build.MAX_RANK} positive sizes, unlike {shape}")
    return shape


def _with_options(case: Case, options: Any) -> Case:
    case = build.with_options(case, options)
    size = OPERATORS[case.operator].size_from(case.options)
    return case if size is None else replace(case, shapes=((size,),))


def _small_case(operator: Operator) -> Case:
    size = RANDOM_COVERAGE_SIZE if operator.category == "random" else COVERAGE_SIZE
    return build.build_cases(operator, build.shapes_of_size(operator, size), operator.category)[0]


def _named_operators(name: str) -> list[Operator]:
    if name not in SUITE_NAMES:
        return [OPERATORS[operator_name(name, or_suite=True)]]
    chosen = {case.operator for case in CASES if case.suite == name and not case.is_yardstick}
    return [
        operator
        for operator in OPERATORS.values()
        if name in ("all", operator.category) or operator.name in chosen
    ]


def _requests(name: str) -> list[Request]:
    if not is_suite_file(name):
        return [Request([name])]
    requests = read_suite_file(name)
    named = [each for request in requests if request.axes for each in request.names]
    operators = [operator for each in named for operator in _named_operators(each)]
    if operators and not any("axis" in operator.options for operator in operators):
        raise UsageError(f"{name}: axes are given, but none of their operators takes an axis")
    return requests


def _own_cases(operator: Operator, name: str) -> list[Case]:
    """Return the operator's cases in the suite of this name, or all of them if there is none."""
    chosen = [case for case in CASES if case.operator == operator.name and not case.is_yardstick]
    if name in SUITE_NAMES and name != "all":
        chosen = [case for case in chosen if case.suite == name]
    implied = implied_options(name).items()
    chosen = [case for case in chosen if implied <= case.options.items()] or chosen
    return chosen or list(build.sweep_cases(operator))


class _Chooser:
    """Gathers the cases of one request after another, and the reasons for leaving any out."""

    def __init__(self, max_elements: int | None, device: str) -> None:
        self._max_elements = max_elements
        self._device = device
        self._cases: dict[str, Case] = {}
        self._skipped: dict[str, dict[str, None]] = {}  # From a reason to what it applies to.

    def add(self, request: Request) -> None:
        try:
            for name in request.names:
                self._add_named(name, request)
        except UsageError as error:
            if request.origin:
                raise UsageError(f"{request.origin}: {error}") from None
            raise

    def finish(self) -> Selection:
        skipped = [f"{_some_of(list(what))}: {reason}" for reason, what in self._skipped.items()]
        return Selection(list(self._cases.values()), skipped)

    def _add_named(self, name: str, request: Request) -> None:
        is_suite = name in SUITE_NAMES
        if not request.shapes and request.mode == "forward":
            for case in CASES:
                if case.is_yardstick and case.suite == name:
                    self._add_dtypes(case, request, is_suite)
        for operator in _named_operators(name):
            if not operator.has_reference:
                self._skip(operator.name, _NO_REFERENCE)
                continue
            for case in self._shaped_cases(operator, name, request):
                case = _with_options(case, {**implied_options(name), **request.options})
                axes = request.axes if "axis" in operator.options else ()
                for each in [build.with_options(case, {"axis": axis}) for axis in axes] or [case]:
                    self._add_dtypes(each, request, is_suite)

    def _shaped_cases(self, operator: Operator, name: str, request: Request) -> Iterator[Case]:
        if not request.shapes:
            yield from _own_cases(operator, name)
        for text in request.shapes:
            may_adapt = name in SUITE_NAMES or is_random(text)
            fit = build.adapt_shapes if may_adapt else build.reshape_to_fit
            for shapes in parse_shapes(text):
                try:
                    yield from build.build_cases(operator, fit(operator, shapes))
                except UnfitCaseError as reason:
                    self._skip(f"{operator.name} {','.join(map(format_shape, shapes))}", reason)

    def _add_dtypes(self, case: Case, request: Request, is_suite: bool) -> None:
        operator = OPERATORS[case.operator]
        case = replace(
            case,
            suite=request.suite or case.suite,
            mode=request.mode or case.mode,
            device=self._device,
        )
        for wanted in request.dtypes or [case.dtype]:
            dtype = build.choose_dtype(operator, wanted, adapt=is_suite)
            try:
                build.check_operator(operator, dtype, case.mode)
            except UnfitCaseError as reason:
                self._skip(operator.name, reason)
            else:
                self._add_case(replace(case, dtype=dtype))

    def _add_case(self, case: Case) -> None:
        try:
            build.check_case(case)
            if self._max_elements is not None:
                require(build.count_elements(case) <= self._max_elements, "over --max-elements")
        except UnfitCaseError as reason:
            self._skip(f"{case.operator} {case.shape_text}", reason)
            return
        earlier = self._cases.get(case.key)
        if earlier is None or earlier.is_yardstick:
            self._cases[case.key] = case

    def _skip(self, what: str, reason: object) -> None:
        self._skipped.setdefault(str(reason), {})[what] = None


def _some_of(names: list[str]) -> str:
    if len(names) <= _NAMES_SHOWN + 1:
        return "; ".join(names)
    return f"{'; '.join(names[:_NAMES_SHOWN])} and {len(names) - _NAMES_SHOWN:,} more"
