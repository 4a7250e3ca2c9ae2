"""opsmith's special functions and norms."""

import math
from functools import partial
from statistics import NormalDist

import numpy as np

from ..domains import UNIT, X, uniform
from ..dtypes import FLOATS
from ..entry import each
from ..families import Family, side
from ..judges.values import elementwise, exact, summed, within
from ..options import axis, number

_npx = partial(each, dtypes=FLOATS, judge=summed, grad=True, namespace="npx", group="layers")
# Their references run in Python, an element at a time.
_curve = partial(_npx, judge=elementwise, limit=1024**2)


def _erfinv(x: float) -> float:
    if not abs(x) < 1:
        return x * math.inf if abs(x) == 1 else math.nan
    return math.copysign(NormalDist(0, math.sqrt(0.5)).inv_cdf((1 - abs(x)) / 2), x)


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (OverflowError, ValueError):
        return math.nan if x <= -1 else math.copysign(math.inf, x)


def _gammaln(x: float) -> float:
    try:
        return math.lgamma(x) if math.isfinite(x) else x
    except (OverflowError, ValueError):
        return math.inf


def _digamma(x: float) -> float:
    """Stirling's series, at a distance where four terms are enough."""
    if x == 0:
        return -math.copysign(math.inf, x)
    if x < 0:
        return _digamma(1 - x) - math.pi / math.tan(math.pi * (x % 1)) if x % 1 > 0 else math.nan
    far = x + 16
    tail = far**-2 / 12 - far**-4 / 120 + far**-6 / 252 - far**-8 / 240
    return math.log(far) - 0.5 / far - tail - sum(1 / (x + step) for step in range(16))


def _smooth_l1(x: float) -> float:
    return x * x / 2 if abs(x) < 1 else abs(x) - 0.5


def _round(x: float) -> float:
    fraction, whole = math.modf(x)
    return whole + math.modf(2 * fraction)[1]


_IMAGES = Family(
    "batch, channels and more axes",
    lambda data: len(data) >= 3,
    lambda size: ((1, 4, *[side(size // 4)] * 2),),
)
_PER_CHANNEL = X.shaped(lambda case: case.shapes[0][1:2])
_MODERATE = uniform(0.25, 8)  # Its gamma fits float16.

OPERATORS = [
    *_curve("erfinv", UNIT, reference=_erfinv),
    *_curve("gamma", _MODERATE, reference=_gamma),
    # Most libraries lose relative accuracy at the zeros of these two.
    *_curve("gammaln", _MODERATE, reference=_gammaln, judge=within(1)),
    *_curve("digamma", _MODERATE, reference=_digamma, judge=within(1)),
    *_npx("softsign", X, judge=elementwise),
    *_curve("smooth_l1", X, reference=_smooth_l1),
    # Finite differences cannot judge a gradient that is passed straight through.
    *_curve("sign_ste", X, reference=np.sign, judge=exact, grad=False),
    *_curve("round_ste", X, reference=_round, judge=exact, grad=False),
    *_npx("norm", X, options={"axis": axis(-1, 0)}),
    *_npx(
        "instance_norm",
        *(X, _PER_CHANNEL, _PER_CHANNEL),
        family=_IMAGES,
        options={"eps": number(1e-5, 0, 1)},
    ),
]
