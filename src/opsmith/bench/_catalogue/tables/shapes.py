"""opsmith's operators that only move elements."""

import math
from functools import partial

import numpy as np

from ..._cases import Case, Shape
from ..._worker.wire import Array
from ..arguments import Derived, Draw, Operand
from ..domains import X
from ..dtypes import FLOATS
from ..entry import each
from ..families import EVEN, MATRICES, Family, side
from ..judges.values import summed
from ..options import one_of

_npx = partial(each, dtypes=FLOATS, grad=True, namespace="npx", group="layers")


def _halved(case: Case) -> Shape:
    return tuple((size + 1) // 2 for size in case.shapes[0])


def _per_row(case: Case) -> Shape:
    return (1, _halved(case)[0])


def _rows(draw: Draw) -> Array:
    return draw.rng.integers(draw.case.shapes[0][0], size=draw.shape)


def _distinct_rows(draw: Draw) -> Array:
    """Libraries differ on which of two updates of a row counts."""
    return draw.rng.permutation(draw.case.shapes[0][0])[: draw.size].reshape(draw.shape)


def _lengths(draw: Draw) -> Array:
    return draw.rng.integers(1, draw.case.shapes[0][0], draw.shape, endpoint=True)


_SEQUENCES = Family(
    "one shape, TIMExBATCHxFEATURES",
    lambda data: len(data) == 3,
    lambda size: ((side(size // 4), 4, side(size // 4)),),
)
_IMAGES = Family(
    "one shape, BATCHxCHANNELSxHEIGHTxWIDTH, with sides of 2 or more",
    lambda data: len(data) == 4 and min(data[2:]) > 1,
    lambda size: ((1, 4, *[side(size // 4)] * 2),),
)
_OBLONG = Family("one shape", lambda data: True, lambda size: ((side(size) - 1, side(size)),))
_LIKE = X.constant
_UPDATES = X.shaped(lambda case: (_halved(case)[0], *case.shapes[0][1:]))
_ROWS = Operand(_rows, _per_row).typed("int64")
_DISTINCT_ROWS = Operand(_distinct_rows, _per_row).typed("int64")
_LENGTHS = Operand(_lengths, lambda case: case.shapes[0][1:2]).typed("int64")

OPERATORS = [
    *_npx("npx.reshape", X, family=MATRICES, kwargs={"newshape": (-5, -4)}),
    *_npx("reshape_like", X, _LIKE.shaped(lambda case: case.shapes[0][::-1])),
    *_npx("batch_flatten", X, family=_SEQUENCES),
    *_npx("broadcast_like", X.shaped(lambda case: (1, *case.shapes[0][1:])), _LIKE),
    *_npx("stop_gradient", X, grad=False),
    *_npx("shape_array", X, family=_OBLONG, grad=False),
    *_npx("arange_like", X, kwargs={"axis": 0}, grad=False),
    *_npx("cast", X, dtypes=("float32", "float16"), kwargs={"dtype": np.dtype("float64")}),
    *_npx(
        "slice",
        X,
        kwargs={"begin": Derived(lambda case: (0,) * len(case.shapes[0])), "end": Derived(_halved)},
    ),
    *_npx("slice_like", X, _LIKE.shaped(_halved)),
    # Backward mode needs one result.
    *_npx("slice_channel", X, family=EVEN, kwargs={"num_outputs": 2}, grad=False),
    *_npx(
        "npx.pad",
        X,
        family=_IMAGES,
        kwargs={"pad_width": (0, 0, 0, 0, 1, 1, 1, 1)},
        options={"mode": one_of("constant", "edge", "reflect")},
        scratch=lambda case: 4 * math.prod(case.shapes[0]),
    ),
    *_npx(
        "sequence_mask sequence_last sequence_reverse",
        *(X, _LENGTHS),
        family=_SEQUENCES,
        kwargs={"use_sequence_length": True},
    ),
    *_npx("gather_nd", X, _ROWS),
    *_npx("index_add", X, _ROWS, _UPDATES, judge=summed),
    *_npx("index_update", X, _DISTINCT_ROWS, _UPDATES),
]
