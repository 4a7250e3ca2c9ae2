"""Dropout, with no global mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import length_hint
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.chunking import elementwise
from opsmith._core.convert import MAX_RANK, to_array, to_input
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith._core.described import Described
from opsmith._core.dtypes import kind_of
from opsmith.ffi import get_function

__all__ = ["dropout"]

_inference: Callable[..., Array] = get_function("npx.dropout")
_training: Callable[..., Array] = get_function("npx.dropout.training")


def _dropout_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    p, axes = arguments["p"], arguments["axes"]
    key = draw_key(arguments["mode"], arguments["rng"], arguments["training"])
    result = drop(arguments["data"], p, axes, key, None)
    return result, lambda grad: {"data": drop(grad, p, axes, key, None)}


@operator(
    _inference,
    gradient=Gradient(_dropout_rule, ("data",)),
    chunks=elementwise,
    ignored=("cudnn_off",),
)
def dropout(
    data: Operand,
    p: float = 0.5,
    mode: str = "training",
    axes: int | Sequence[int] | None = None,
    cudnn_off: bool = False,
    *,
    rng: np.random.Generator | int | None = None,
    training: bool = False,
    out: Array | None = None,
) -> Array:
    """In training, multiply each element by 0 with probability `p`, and the rest by 1 / (1 - p).

    Otherwise return a copy. Which elements are dropped depends only on `rng`, `p` and the shape,
    and on the chunks of a Dask array.

    Args:
        data: The input.
        p: From 0 to 1.
        mode: `training` drops only in training, and `always` outside it too.
        axes: Axes along which elements are dropped together: `(2, 3)` drops whole channels of
            a batch of images.
        cudnn_off: Ignored; here for MXNet programs.
        rng: A `numpy.random.Generator`, which gives up one number a call, or a seed, which drops
            the same elements in every call. By default, NumPy's global generator: see `seed`.
        training: Whether to drop.
        out: An array to receive the result. Passing `data` itself costs no copy.

    >>> import numpy as np
    >>> dropout(np.ones(6), 0.5, rng=np.random.default_rng(0), training=True)
    array([0., 2., 0., 2., 0., 0.])
    """
    # Before the draw, since a call on a Dask array stops here and starts again.
    array = to_input(data, "dropout", "data")
    generator = _generator_for(mode, rng, training)
    return drop(array, p, axes, None if type(array) is Described else _draw(generator), out)


def draw_key(mode: object, rng: Any, training: Any) -> int | None:
    """Return the number that decides the whole mask, or None if nothing is to be dropped."""
    return _draw(_generator_for(mode, rng, training))


def _draw(generator: np.random.Generator | None) -> int | None:
    # Several times quicker than `integers`.
    return None if generator is None else int(generator.random() * 2**53)


def _generator_for(mode: object, rng: Any, training: Any) -> np.random.Generator | None:
    if not isinstance(mode, str) or mode not in ("training", "always"):
        raise ValueError(f"dropout: mode must be one of 'training', 'always', got {mode!r}")
    if getattr(training, "ndim", 0) or training not in (False, True):
        raise TypeError(f"dropout: training must be True or False, got {training!r}")
    if not training and mode == "training":
        return None
    return to_generator(rng, "dropout")


def to_generator(rng: Any, operator: str) -> np.random.Generator:
    if rng is None:
        shared = np.random.get_bit_generator()  # type: ignore[attr-defined, unused-ignore]
        return np.random.Generator(shared)
    if isinstance(rng, np.random.Generator):
        return rng
    message = f"{operator}: rng must be a numpy.random.Generator or a seed, got {rng!r}"
    # NumPy walks a nested seed without a bound, and crashes on a list that holds itself.
    is_nested = np.iterable(rng) and to_array(rng, operator, "rng").ndim > 1
    if isinstance(rng, bool) or is_nested:
        raise TypeError(message)
    try:
        return np.random.default_rng(rng)
    except TypeError as error:
        raise TypeError(message) from error
    except ValueError as error:
        raise ValueError(message) from error


def drop(array: Array, p: float, axes: Any, key: int | None, out: Array | None) -> Array:
    if axes is None:
        return _inference(array, p, out) if key is None else _training(array, p, key, out)
    shape = mask_shape(array.shape, axes)
    if key is None or shape == array.shape:
        return drop(array, p, None, key, out)
    is_single = kind_of(array.dtype) == "f" and array.itemsize < 8
    factors = _training(np.ones(shape, np.float32 if is_single else np.float64), p, key, None)
    result = _inference(array, p, out)
    with np.errstate(all="ignore"):  # As quiet as the kernel is about 0 * inf.
        np.multiply(result, factors, out=result)
    return result


def mask_shape(shape: tuple[int, ...], axes: Any) -> tuple[int, ...]:
    try:
        if length_hint(axes) > MAX_RANK:
            raise ValueError(f"dropout: axes has {len(axes)} entries, more than there are axes")
        shared = normalize_axis_tuple(axes, len(shape), "dropout: axes", allow_duplicate=True)
    except (TypeError, OverflowError) as error:
        raise TypeError(f"dropout: axes must be an integer or integers, got {axes!r}") from error
    return tuple(1 if axis in shared else size for axis, size in enumerate(shape))
