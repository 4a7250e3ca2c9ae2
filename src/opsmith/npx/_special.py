"""Special functions, `smooth_l1`, and those with a straight-through gradient."""

from __future__ import annotations

from collections.abc import Callable

from opsmith._core.aliases import Array, Operand
from opsmith.ffi import get_function
from opsmith.npx._elementwise import declare_elementwise

__all__ = ["digamma", "erfinv", "gamma", "gammaln", "round_ste", "sign_ste", "smooth_l1"]

_erfinv: Callable[..., Array] = get_function("npx.erfinv")
_gamma: Callable[..., Array] = get_function("npx.gamma")
_gammaln: Callable[..., Array] = get_function("npx.gammaln")
_digamma: Callable[..., Array] = get_function("npx.digamma")
_smooth_l1: Callable[..., Array] = get_function("npx.smooth_l1")
_sign_ste: Callable[..., Array] = get_function("npx.sign_ste")
_round_ste: Callable[..., Array] = get_function("npx.round_ste")


@declare_elementwise(_erfinv)
def erfinv(data: Operand, out: Array | None = None) -> Array:
    """Return the inverse of `erf`: infinite at -1 and 1, and NaN beyond. Integers give float64.

    >>> erfinv([-1.0, 0.0, 0.5]).round(4)
    array([  -inf, 0.    , 0.4769])
    """
    return _erfinv(data, out)


@declare_elementwise(_gamma)
def gamma(data: Operand, out: Array | None = None) -> Array:
    """Return the gamma function, which is `(n - 1)!` at a positive integer. Integers give float64.

    0 gives an infinity of its own sign. The negative integers and -inf give NaN.

    >>> gamma([1, 5, -1])
    array([ 1., 24., nan])
    """
    return _gamma(data, out)


@declare_elementwise(_gammaln)
def gammaln(data: Operand, out: Array | None = None) -> Array:
    """Return `log(abs(gamma(data)))`, computed without overflow. Integers give float64.

    0 and the negative integers give inf.

    >>> gammaln([0, 1, 1000]).round(2)
    array([    inf,    0.  , 5905.22])
    """
    return _gammaln(data, out)


@declare_elementwise(_digamma)
def digamma(data: Operand, out: Array | None = None) -> Array:
    """Return the derivative of `gammaln`. Integers give float64.

    0 gives an infinity of the other sign. The negative integers and -inf give NaN.

    >>> digamma([1, 2]).round(4)
    array([-0.5772,  0.4228])
    """
    return _digamma(data, out)


@declare_elementwise(_smooth_l1)
def smooth_l1(data: Operand, scalar: float = 1.0, out: Array | None = None) -> Array:
    """Return a loss for each error in `data`, which is quadratic near 0 and linear beyond.

    It is `(scalar * x)**2 / 2` where `|x| <= 1 / scalar**2`, and else `|x| - 0.5 / scalar**2`.

    Args:
        data: The errors.
        scalar: A finite number. PyTorch's `beta` is `1 / scalar**2`.
        out: An array to receive the result. Passing `data` itself costs no copy.

    >>> smooth_l1([-3.0, 0.5])
    array([2.5  , 0.125])
    """
    return _smooth_l1(data, scalar, out)


@declare_elementwise(_sign_ste)
def sign_ste(data: Operand, out: Array | None = None) -> Array:
    """Return -1, 0 or 1 by the sign, and pass the gradient straight through.

    NaN stays NaN, and integers give float64. `opsmith.autograd.sign` never gives 0, and clips.

    >>> sign_ste([-0.5, 0.0, 3.0])
    array([-1.,  0.,  1.])
    """
    return _sign_ste(data, out)


@declare_elementwise(_round_ste)
def round_ste(data: Operand, out: Array | None = None) -> Array:
    """Return the nearest whole number, and pass the gradient straight through.

    Halves go away from 0, where `np.round` takes them to the even one. Integers give float64.

    >>> round_ste([-2.5, 0.5, 1.4])
    array([-3.,  1.,  1.])
    """
    return _round_ste(data, out)
