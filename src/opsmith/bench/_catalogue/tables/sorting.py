"""Sorting, searching and sets."""

from functools import partial

import numpy as np

from ..._cases import Case
from ..._worker.wire import Array
from ..arguments import Derived, Draw, Operand, axis_length
from ..domains import FEW, REPEATING, SPARSE, X, Z
from ..dtypes import ORDERED, REALS, WIDE_INEXACT
from ..entry import each
from ..families import VECTOR, require
from ..judges.order import by_value, middle, partitions, partitions_by_index, picks_the_top, sorts
from ..options import LAST_AXIS, flag, whole

_SORT_LIMIT = 1024**2  # Of one long sort.
_USUAL_K = 10

_along = partial(each, dtypes=REALS, options=LAST_AXIS)
_set = partial(each, dtypes=REALS, limit=_SORT_LIMIT)
_npx = partial(each, dtypes=REALS, namespace="npx", group="sorting")


def _padded_with_zeros(draw: Draw) -> Array:
    values, margin = np.array(FEW.draw(draw)), (draw.size + 2) // 4
    values[:margin] = values[draw.size - margin :] = 0
    values[draw.size // 2] = 1
    return values


def _nearly_the_first(draw: Draw) -> Array:
    """A ramp, which differs in its last element about half the time."""
    values = np.arange(draw.size) % 100
    values[-1] += draw.rng.integers(2)
    return values.reshape(draw.shape)


def _check_k(case: Case) -> None:
    require(case.options.get("k", 1) <= axis_length(case), "k is over the length of the axis")


_LOOKALIKE = Operand(_nearly_the_first)

OPERATORS = [
    *_along("sort", X),
    *_along("argsort", X, judge=sorts),
    *_along("partition", X, Derived(middle), judge=partitions),
    *_along("argpartition", X, Derived(middle), judge=partitions_by_index),
    *_set("lexsort", (REPEATING, FEW), family=VECTOR),
    *_set("sort_complex", Z, dtypes=WIDE_INEXACT),
    *each("nonzero flatnonzero argwhere", SPARSE, dtypes=ORDERED),
    *each("trim_zeros", Operand(_padded_with_zeros), dtypes=REALS, family=VECTOR),
    *_set("unique", REPEATING),
    *_set("unique_values unique_counts unique_inverse unique_all", REPEATING, canonical=by_value),
    *_set("intersect1d union1d setdiff1d setxor1d", REPEATING, REPEATING, family=VECTOR),
    *_set("isin", REPEATING, REPEATING),
    *each("allclose array_equal array_equiv", _LOOKALIKE, _LOOKALIKE, dtypes=REALS),
    # Stable, unlike NumPy's of the same names, so they have one right answer.
    *_npx("npx.sort npx.argsort", X, options={**LAST_AXIS, "descending": flag()}),
    *_npx(
        "topk",
        X,
        judge=picks_the_top,
        kwargs={"k": Derived(lambda case: min(_USUAL_K, axis_length(case))), "ret_typ": "both"},
        options={**LAST_AXIS, "k": whole(least=1)},
        check=_check_k,
    ),
]
