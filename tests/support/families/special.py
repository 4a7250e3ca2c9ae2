"""Special functions and norms."""

from functools import partial
from importlib import import_module

import numpy as np

quietly = np.errstate(all="ignore")


def _wide(array):
    return np.asarray(array, np.float64)


def _from_scipy(name):
    """It is imported on first use, since that is slow."""
    return lambda data: getattr(import_module("scipy.special"), name)(_wide(data))


erfinv, gamma, gammaln, _psi = map(_from_scipy, ("erfinv", "gamma", "gammaln", "psi"))


@quietly
def digamma(data):
    """SciPy's own reflection loses digits just above a pole."""
    x = _wide(data)
    fraction = x - np.round(x)
    reflected = _psi(1 - x) - np.pi / np.tan(np.pi * fraction)
    return np.where((x < 0) & (fraction != 0), reflected, _psi(x))


@quietly
def softsign(data):
    x = _wide(data)
    return np.where(np.isinf(x), np.sign(x), x / (1 + np.abs(x)))


def sign_ste(data):
    return np.sign(_wide(data))


def round_ste(data):
    fraction, whole = np.modf(_wide(data))
    return whole + np.trunc(2 * fraction)


@quietly
def smooth_l1(data, scalar=1.0):
    size, knee = np.abs(_wide(data)), 1 / np.float64(scalar) ** 2
    return np.where(size > knee, size - knee / 2, (size * scalar) ** 2 / 2)


@quietly
def norm(data, ord=2, axis=None, keepdims=False):
    sums = np.sum(np.abs(_wide(data)) ** ord, None if axis == () else axis, keepdims=keepdims)
    return np.asarray(sums ** (1 / ord)) if keepdims else np.atleast_1d(sums ** (1 / ord))


def instance_norm(data, gamma, beta, eps=1e-3):
    import reference

    return reference.group_norm(data, gamma, beta, max(np.shape(data)[1], 1), eps)


def _with_reflection(want, args, options):
    """A negative argument's result is a difference, which cancels at each of its zeros."""
    x = _wide(args[0])
    return 16 * (np.abs(want) + np.where(x < 0, 1 + np.log1p(np.abs(x)), 0))


def _instance_tolerance(want, args, options):
    gamma, beta = (np.abs(_wide(each)) for each in args[1:])
    scaled = instance_norm(args[0], gamma, 0 * beta, **options)
    return 8 * (np.abs(scaled) + instance_norm(args[0], 0 * gamma, gamma + beta, **options))


TOLERANCES = {
    "digamma": _with_reflection,
    # SciPy's own error is absolute at the zeros 1 and 2.
    "gammaln": lambda *given: 4 + _with_reflection(*given),
    "instance_norm": _instance_tolerance,
    "round_ste": lambda want, args, options: 0,
    "sign_ste": lambda want, args, options: 0,
}


def samples(*shape):
    draw = partial(np.random.default_rng(0).standard_normal, dtype="float32")
    x, affine = draw(shape), {"gamma": draw(shape[1]), "beta": draw(shape[1])}
    return [
        ("erfinv", {"data": np.tanh(x) * 0.99}, {}),
        *((name, {"data": np.abs(x) + 0.3}, {}) for name in ("gamma", "gammaln", "digamma")),
        ("smooth_l1", {"data": x}, {"scalar": 1.5}),
        ("norm", {"data": x}, {"axis": 1, "keepdims": True}),
        ("instance_norm", {"data": x, **affine}, {}),
    ]


def differentiable(x, draw, rng):
    affine = {"gamma": draw(x.shape[1]), "beta": draw(x.shape[1])}
    return [
        ("erfinv", {"data": np.tanh(x) * 0.99}, {}),
        *((name, {"data": np.abs(x) + 0.3}, {}) for name in ("gamma", "gammaln", "digamma")),
        ("smooth_l1", {"data": x}, {"scalar": 1.5}),
        ("norm", {"data": x}, {"axis": (1, 3)}),
        ("instance_norm", {"data": x, **affine}, {}),
    ]
