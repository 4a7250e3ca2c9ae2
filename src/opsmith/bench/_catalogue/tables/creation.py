"""Making arrays, and converting them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..._cases import Case, Options
from ..._worker.wire import Array
from ..arguments import (
    COLUMNS,
    DTYPE,
    ROWS,
    SHAPE,
    SIZE,
    Bytes,
    Derived,
    Function,
    Positional,
    element_count,
)
from ..domains import MASK, UNIT, X, Y, integers, uniform
from ..dtypes import FLOAT64, FLOATS, INT64, REALS, WIDE_FLOATS
from ..entry import each
from ..families import EDGE, MATRIX, OUTER, SQUARE, VECTOR, require
from ..judges.values import mismatch, summed, unspecified, within
from ..options import number, whole
from ..problem import Problem

_PYTHON_LIMIT = 256**2  # For what goes through a Python object per element.

_typed = partial(each, kwargs={"dtype": DTYPE})
_window = partial(each, dtypes=FLOAT64, judge=summed, family=VECTOR)
_indices = partial(each, dtypes=INT64)


def _start(case: Case) -> int:
    return int(case.options.get("start", 0))


def _stop(case: Case) -> int:
    return _start(case) + element_count(case)


def _arange_size(options: Options) -> int | None:
    return options["stop"] - options.get("start", 0) if "stop" in options else None


def _check_arange(case: Case) -> None:
    require(element_count(case) > 0, "stop must be above start")
    if np.dtype(case.dtype).kind == "f":
        high = 2 << np.finfo(case.dtype).nmant
        low = -high
    else:
        low, high = np.iinfo(case.dtype).min, np.iinfo(case.dtype).max
    fits = low <= _start(case) and _stop(case) - 1 <= high
    require(fits, f"{case.dtype} does not hold every integer of the range")


def _check_linspace(case: Case) -> None:
    if np.dtype(case.dtype).kind == "f":
        high = float(np.finfo(case.dtype).max) / 2
        low = -high
    else:
        low, high = max(np.iinfo(case.dtype).min, -(2**53)), min(np.iinfo(case.dtype).max, 2**53)
    fits = all(low <= case.options.get(end, 0) <= high for end in ("start", "stop"))
    require(fits, f"in {case.dtype}, start and stop must be from {low:g} to {high:g}")


def _evenly_spaced(problem: Problem, answers: Sequence[Array]) -> str | None:
    """Integers are rounded down from floats, whose last bit can decide."""
    if answers[0].dtype.kind == "f":
        return summed(problem, answers)
    (expected,), (answer,) = problem.native, answers
    return mismatch(answer.astype(np.int64), expected.astype(np.int64), 1)


OPERATORS = [
    *_typed("zeros ones", SHAPE),
    *_typed("empty", SHAPE, judge=unspecified),
    *_typed("full", SHAPE, 3),
    *each("zeros_like ones_like", X),
    *each("empty_like", X, judge=unspecified),
    *each("full_like", X, 3),
    *_typed("eye tri", ROWS, COLUMNS, family=MATRIX),
    *_typed("identity", ROWS, family=SQUARE),
    *_typed(
        "arange",
        *(Positional("start", _start), Positional("stop", _stop)),
        dtypes=REALS,
        family=VECTOR,
        options={"start": whole(), "stop": whole()},
        size_from=_arange_size,
        check=_check_arange,
    ),
    *_typed(
        "linspace",
        *(Positional("start", lambda case: 1), Positional("stop", lambda case: 100)),
        Positional("num", element_count),
        dtypes=REALS,
        judge=_evenly_spaced,
        family=VECTOR,
        options={"start": number(), "stop": number(), "num": whole(least=1)},
        size_from=lambda options: options.get("num"),
        check=_check_linspace,
    ),
    *_typed("logspace", -1.0, 2.0, SIZE, dtypes=FLOATS, judge=within(0, slack=4), family=VECTOR),
    *_typed("geomspace", 0.1, 100.0, SIZE, dtypes=FLOATS, judge=within(0, slack=4), family=VECTOR),
    *_typed("fromfunction", Function("add"), SHAPE, dtypes=WIDE_FLOATS, family=MATRIX),
    *_typed("frombuffer", Bytes(X), family=VECTOR),
    *_typed("fromiter", X, family=VECTOR, limit=_PYTHON_LIMIT),
    *each("meshgrid", X, Y, family=OUTER),
    *each("vander", UNIT, dtypes=FLOATS, judge=within(0.02), family=EDGE, limit=1024**2),
    *_window("bartlett blackman hamming hanning", SIZE),
    *_window("kaiser", SIZE, 8.0, limit=1024**2),
    # Conversions
    *each("copy", X, grad=True),
    *each("array asarray asanyarray ascontiguousarray asfortranarray from_dlpack", X),
    *each("require", X, kwargs={"requirements": "F"}),
    *each("asmatrix", X, family=MATRIX),
    *each("astype", uniform(0, 100), Derived(lambda case: np.dtype("int32")), dtypes=REALS),
    *each("packbits", MASK, dtypes=("bool",)),
    *each("unpackbits", integers(0, 256), dtypes=("uint8",)),
    # Indices
    *_indices("indices", SHAPE, family=MATRIX),
    *_indices("diag_indices tril_indices triu_indices", ROWS, family=SQUARE),
    *_indices("mask_indices", ROWS, Function("triu"), family=SQUARE),
    *each("diag_indices_from tril_indices_from triu_indices_from", X, family=SQUARE),
    *_indices("ix_", integers(0, 100), integers(0, 100).second, family=OUTER),
    *_indices("unravel_index", integers(0, 60_000), (200, 300), family=VECTOR),
    *_indices("ravel_multi_index", (integers(0, 200), integers(0, 300)), (200, 300), family=VECTOR),
]
