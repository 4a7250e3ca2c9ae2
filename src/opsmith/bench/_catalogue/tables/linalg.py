"""Products of arrays, and `numpy.linalg`'s functions."""

from functools import partial

import numpy as np

from ..arguments import Draw, Operand
from ..domains import HERMITIAN, POSITIVE_DEFINITE, WELL_CONDITIONED, X, Y
from ..dtypes import INEXACT, WIDE_INEXACT
from ..entry import each
from ..families import (
    DOT,
    INNER,
    KRONECKER,
    MATRICES,
    MATRIX_PRODUCT,
    OUTER,
    PRODUCT,
    SQUARE,
    SQUARES,
    TALL,
    TRIPLES,
)
from ..judges.decompositions import as_complex, eig, eigh, qr, same_points, svd
from ..judges.values import elementwise, exact, summed
from ..options import LAST_AXIS, REDUCTION

# These take time in proportion to the cube of a side.
_PRODUCT_LIMIT = 1024**2
_ITERATIVE_LIMIT = 512**2
_UNSYMMETRIC_LIMIT = 256**2

_product = partial(each, dtypes=(*INEXACT, "int32", "int64"), judge=summed, grad=True)
_cubic = partial(_product, limit=_PRODUCT_LIMIT)
_direct = partial(each, dtypes=WIDE_INEXACT, judge=summed, family=SQUARES, limit=_PRODUCT_LIMIT)
_iterative = partial(_direct, limit=_ITERATIVE_LIMIT)
_unsymmetric = partial(_direct, limit=_UNSYMMETRIC_LIMIT, canonical=as_complex)


def _half_rank(draw: Draw) -> object:
    rows = draw.shape[0]
    return WELL_CONDITIONED.draw(draw)[np.arange(rows) // 2]


_PER_ROW = X.shaped(lambda case: case.shapes[0][-2:-1])
_PER_COLUMN = X.shaped(lambda case: case.shapes[0][-1:])
_RIGHT_SIDES = X.shaped(lambda case: (*case.shapes[0][:-1], min(case.shapes[0][-1], 8)))
_THIRD_FACTOR = X.shaped(lambda case: case.shapes[1][::-1])

OPERATORS = [
    *_cubic("matmul linalg.matmul", X, Y, family=PRODUCT),
    *_cubic("dot", X, Y, family=DOT),
    *_cubic("inner", X, Y, family=INNER),
    *_cubic("tensordot linalg.tensordot", X, Y, kwargs={"axes": 1}, family=MATRIX_PRODUCT),
    *_cubic("einsum", "ij,jk->ik", X, Y, family=MATRIX_PRODUCT, limit=_ITERATIVE_LIMIT),
    *_cubic("linalg.multi_dot", [X, Y, _THIRD_FACTOR], family=MATRIX_PRODUCT),
    *_product("vdot", X, X),
    *_product("vecdot linalg.vecdot", X, X, options=LAST_AXIS),
    *_product("matvec", X, _PER_COLUMN, family=MATRICES),
    *_product("vecmat", _PER_ROW, X, family=MATRICES),
    *_product("outer linalg.outer", X, Y, family=OUTER, judge=elementwise),
    *_product("kron", X, Y, family=KRONECKER, judge=elementwise),
    *_product("cross linalg.cross", X, X, family=TRIPLES),
    *_product("trace linalg.trace", X, family=MATRICES),
    *each("linalg.diagonal linalg.matrix_transpose", X, family=MATRICES, grad=True),
    *_product("linalg.norm linalg.vector_norm", X, dtypes=WIDE_INEXACT, options=REDUCTION),
    *_product("linalg.matrix_norm", X, dtypes=WIDE_INEXACT, family=MATRICES),
    *_direct("linalg.det linalg.inv", WELL_CONDITIONED, grad=True),
    *_direct("linalg.slogdet", WELL_CONDITIONED),
    *_direct("linalg.solve", WELL_CONDITIONED, _RIGHT_SIDES, grad=True),
    *_direct("linalg.matrix_power", WELL_CONDITIONED, 5, grad=True),
    *_direct("linalg.cholesky", POSITIVE_DEFINITE),
    *_direct("linalg.tensorinv", WELL_CONDITIONED, kwargs={"ind": 1}, family=SQUARE, grad=True),
    *_direct("linalg.tensorsolve", WELL_CONDITIONED, _PER_ROW, family=SQUARE, grad=True),
    *_direct("linalg.qr", X, judge=qr, family=MATRICES),
    *_iterative("linalg.svd", X, kwargs={"full_matrices": False}, judge=svd, family=MATRICES),
    *_iterative("linalg.svdvals", X, family=MATRICES, grad=True),
    *_iterative("linalg.pinv", WELL_CONDITIONED, family=MATRICES, grad=True),
    *_iterative("linalg.cond", WELL_CONDITIONED),
    *_iterative("linalg.matrix_rank", Operand(_half_rank), judge=exact, family=SQUARE),
    *_iterative("linalg.eigh", HERMITIAN, judge=eigh),
    *_iterative("linalg.eigvalsh", HERMITIAN),
    # Libraries agree on the solution, but not on which residuals and ranks come with it.
    *_iterative(
        "linalg.lstsq",
        *(WELL_CONDITIONED, _RIGHT_SIDES),
        kwargs={"rcond": None},
        family=TALL,
        canonical=lambda case, outputs: outputs[:1],
    ),
    *_unsymmetric("linalg.eig", X, judge=eig),
    *_unsymmetric("linalg.eigvals", X, judge=same_points),
]
