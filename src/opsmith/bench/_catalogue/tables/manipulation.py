"""Reshaping, joining, splitting, picking and writing in place."""

import math
from functools import partial

from ..._cases import Case, Shape
from ..arguments import (
    SHAPE,
    Derived,
    Function,
    Operand,
    Positional,
    axis_length,
    element_count,
    one_along_axis,
)
from ..domains import MASK, X, Y, indices
from ..dtypes import REALS
from ..entry import each
from ..families import BROADCAST, EDGE, EVEN, EVEN_CUBE, MATRICES, MATRIX
from ..options import ANY_AXIS, FIRST_AXIS, LAST_AXIS

_moves = partial(each, grad=True)
_in_place = partial(each, mutates=True)


def _along_axis(case: Case) -> Shape:
    return (axis_length(case),)


_REVERSED_AXES = Derived(lambda case: tuple(reversed(range(len(case.shapes[0])))))
_REVERSED_SHAPE = Derived(lambda case: case.shapes[0][::-1])
_MIDDLE = Derived(lambda case: axis_length(case) // 2)
_AXIS_INDICES = indices(axis_length)
# No place is written twice, since libraries may write in any order.
_PLACES = Operand(lambda draw: draw.rng.permutation(element_count(draw.case))[: draw.size])
_HALF = X.shaped(lambda case: ((element_count(case) + 1) // 2,))

OPERATORS = [
    *_moves("reshape", X, _REVERSED_SHAPE),
    *_moves("ravel transpose atleast_1d atleast_2d atleast_3d", X),
    *_moves("squeeze", X.shaped(lambda case: (1, *case.shapes[0]))),
    *_moves("expand_dims", X, options=FIRST_AXIS),
    *_moves("permute_dims", X, _REVERSED_AXES),
    *_moves("moveaxis swapaxes", X, 0, -1),
    *_moves("rollaxis", X, -1),
    *_moves("matrix_transpose fliplr flipud rot90 tril triu diagonal", X, family=MATRICES),
    *_moves("diag", X, family=MATRIX),
    *_moves("diagflat", X, family=EDGE),
    *_moves("flip", X, options=ANY_AXIS),
    *_moves("roll", X, 3, options=ANY_AXIS),
    *_moves("broadcast_to", X.shaped(lambda case: case.shapes[0][-1:]), SHAPE),
    *each("broadcast_arrays", X, Y, family=BROADCAST),
    *_moves("resize", _HALF, SHAPE),
    *_moves("tile", X, 2),
    *_moves("repeat", X, 2, options=ANY_AXIS),
    *_moves("pad", X, 1, scratch=lambda case: math.prod(size + 2 for size in case.shapes[0])),
    # Joining and splitting
    *_moves("concatenate concat stack", [X, X], options=FIRST_AXIS),
    *_moves("vstack row_stack hstack dstack column_stack", [X, X]),
    *_moves("block", [[X, X], [X, X]], family=MATRIX, limit=1024**2),
    *each("bmat", [[X, X], [X, X]], family=MATRIX, limit=1024**2),
    *_moves("append", X, X, options=ANY_AXIS),
    *_moves("insert", X, _MIDDLE, 1, options=FIRST_AXIS),
    *_moves("delete", X, _MIDDLE, options=FIRST_AXIS),
    *each("split", X, 2, options=FIRST_AXIS, family=EVEN),
    *each("array_split", X, 3, options=FIRST_AXIS),
    *each("hsplit vsplit", X, 2, family=EVEN),
    *each("dsplit", X, 2, family=EVEN_CUBE),
    *each("unstack", X, options=FIRST_AXIS, family=MATRIX, limit=256**2),
    # Picking
    *_moves("take", X, _AXIS_INDICES.shaped(_along_axis), options=FIRST_AXIS),
    *_moves("take_along_axis", X, _AXIS_INDICES, options=LAST_AXIS),
    *each("compress", MASK.shaped(_along_axis), X, options=FIRST_AXIS),
    *each("extract", MASK, X),
    *each("choose", indices(lambda case: 3), [X, X, X]),
    *each("select", [MASK, MASK], [X, X], dtypes=REALS),
    *each("piecewise", X, [MASK], [Function("negative"), 1], dtypes=REALS),
    # Writing in place
    *_in_place("copyto", X, X),
    *_in_place("put", X, _PLACES.shaped(_HALF.shape).typed("int64"), _HALF),
    *_in_place("putmask place", X, MASK, X),
    *_in_place("fill_diagonal", X, 1, family=MATRIX),
    *_in_place(
        "put_along_axis",
        *(X, _AXIS_INDICES.shaped(one_along_axis), X.shaped(one_along_axis), Positional("axis")),
        options=LAST_AXIS,
    ),
]
