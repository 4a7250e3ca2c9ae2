"""Dropout, with no global mode and no global random state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from opsmith._convert import to_array
from opsmith._shortcut import shortcut
from opsmith._typing import Array, Operand
from opsmith._vjp import Backward, gradient_of
from opsmith.ffi import get_function

_inference: Callable[..., Array] = get_function("npx.dropout")
_training: Callable[..., Array] = get_function("npx.dropout.training")


@shortcut(_inference, ignored=("cudnn_off",))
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
        rng: Needed to drop. A `numpy.random.Generator`, which gives up one number a call, or a
            seed, which drops the same elements in every call.
        training: Whether to drop.
        out: An array to receive the result. Passing `data` itself costs no copy.

    >>> import numpy as np
    >>> dropout(np.ones(6), 0.5, rng=np.random.default_rng(0), training=True)
    array([0., 2., 0., 2., 0., 0.])
    """
    # Before the draw, since a call on a Dask array stops here and starts again.
    array = data if type(data) is np.ndarray else to_array(data, "dropout", "data")
    return _drop(array, p, axes, _draw_key(mode, rng, training), out)


@gradient_of(dropout, "data")
def _dropout_rule(given: dict[str, Any], wanted: frozenset[str]) -> tuple[Array, Backward]:
    p, axes = given["p"], given["axes"]
    key = _draw_key(given["mode"], given["rng"], given["training"])
    result = _drop(given["data"], p, axes, key, None)
    return result, lambda grad: {"data": _drop(grad, p, axes, key, None)}


def _draw_key(mode: object, rng: Any, training: Any) -> int | None:
    """Return the number that decides the whole mask, or None if nothing is to be dropped."""
    if not isinstance(mode, str) or mode not in ("training", "always"):
        raise ValueError(f"dropout: mode must be one of 'training', 'always', got {mode!r}")
    if getattr(training, "ndim", 0) or training not in (False, True):
        raise TypeError(f"dropout: training must be True or False, got {training!r}")
    if not training and mode == "training":
        return None
    if not isinstance(rng, np.random.Generator):
        message = f"dropout: rng must be a numpy.random.Generator or a seed, got {rng!r}"
        # NumPy walks a nested seed without a bound, and crashes on a list that holds itself.
        is_nested = np.iterable(rng) and to_array(rng, "dropout", "rng").ndim > 1
        if rng is None or isinstance(rng, bool) or is_nested:
            raise TypeError(message)
        try:
            rng = np.random.default_rng(rng)
        except TypeError as error:
            raise TypeError(message) from error
        except ValueError as error:
            raise ValueError(message) from error
    return int(rng.random() * 2**53)  # Several times quicker than `integers`.


def _drop(data: Operand, p: float, axes: Any, key: int | None, out: Array | None) -> Array:
    if axes is None:
        return _inference(data, p, out) if key is None else _training(data, p, key, out)
    array = to_array(data, "dropout", "data")
    shape = _mask_shape(array.shape, axes)
    if key is None or shape == array.shape:
        return _drop(array, p, None, key, out)
    is_single = array.dtype.kind == "f" and array.itemsize < 8
    factors = _training(np.ones(shape, np.float32 if is_single else np.float64), p, key, None)
    result = _inference(array, p, out)
    with np.errstate(all="ignore"):  # As quiet as the kernel is about 0 * inf.
        np.multiply(result, factors, out=result)
    return result


def _mask_shape(shape: tuple[int, ...], axes: Any) -> tuple[int, ...]:
    try:
        shared = normalize_axis_tuple(axes, len(shape), "dropout: axes", allow_duplicate=True)
    except (TypeError, OverflowError) as error:
        raise TypeError(f"dropout: axes must be an integer or integers, got {axes!r}") from error
    return tuple(1 if axis in shared else size for axis, size in enumerate(shape))
