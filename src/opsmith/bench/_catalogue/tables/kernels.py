"""Formulas that a library compiles from text; `_worker/formulas.py` has them."""

from functools import partial

from ..domains import X, uniform
from ..dtypes import FLOATS
from ..entry import each
from ..families import BROADCAST
from ..judges.values import elementwise, summed, within
from ..options import axis

_formula = partial(each, dtypes=FLOATS, judge=elementwise, namespace="kernels", group="kernels")

OPERATORS = [
    *_formula("kernels.polynomial", X, X.second, family=BROADCAST),
    *_formula("kernels.gaussian", X),
    *_formula("kernels.entropy", uniform(0.01, 1)),
    *_formula("kernels.gelu", X, judge=within(1)),
    *_formula("kernels.sum_squares", X, judge=summed, options={"axis": axis(-1)}),
]
