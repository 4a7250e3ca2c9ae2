"""Batch normalisation."""

from __future__ import annotations

from typing import Any

from opsmith._shortcut import shortcut
from opsmith._typing import Array, Operand
from opsmith.ffi import get_function

_inference = get_function("npx.batch_norm")
_training = get_function("npx.batch_norm.training")


@shortcut(_inference, ignored=("cudnn_off", "min_calib_range", "max_calib_range"))
def batch_norm(
    x: Operand,
    gamma: Operand,
    beta: Operand,
    running_mean: Operand,
    running_var: Operand,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = False,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    cudnn_off: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
    *,
    training: bool = False,
    out: Array | None = None,
) -> Any:
    """Return `(x - mean) / sqrt(var + eps) * gamma + beta`, per channel.

    Args:
        x: The input, with C channels along `axis`.
        gamma, beta, running_mean, running_var: Each of shape `(C,)`. Outside training, any
            shape of x's rank that broadcasts to x will do.
        eps: Added to the variance. PyTorch's default is 1e-5.
        momentum: The weight of the old value in the running statistics, the reverse of
            PyTorch's: `running = momentum * running + (1 - momentum) * batch`.
        fix_gamma: Treat gamma as 1.
        use_global_stats: Use the running statistics, and leave them alone, even in training.
        output_mean_var: Also return the mean and `1 / sqrt(var + eps)` that were used.
        axis: The channel axis.
        cudnn_off, min_calib_range, max_calib_range: Ignored; here for MXNet programs.
        training: Use the batch's mean and biased variance, and update `running_mean` and
            `running_var` in place. They must then be writable float arrays.
        out: An array to receive the normalised values.

    Returns:
        An array, or with `output_mean_var` the tuple `(y, mean, inverse_deviation)`.

    >>> batch_norm([[3.0, 8.0]], [1, 1], [0, 0], [1, 2], [4, 9], eps=0)
    array([[1., 2.]])
    """
    trains, frozen = _flag("training", training), _flag("use_global_stats", use_global_stats)
    return (_training if trains and not frozen else _inference)(
        x, gamma, beta, running_mean, running_var, eps, momentum, fix_gamma, output_mean_var,
        axis, out,
    )  # fmt: skip


def _flag(name: str, value: Any) -> bool:
    if getattr(value, "ndim", 0) or value not in (False, True):
        raise TypeError(f"batch_norm: {name} must be True or False, got {value!r}")
    return bool(value)
