"""`resize`, as a dense matrix for each axis. Its positions are exact, where float32's round."""

import numpy as np


def _keys(x, a):
    near, far = (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4)
    return np.select([x <= 1, x < 2], [near, far])


def _matrix(inputs, outputs, step, mode, align_corners, antialias):
    if align_corners:
        step = (inputs - 1) / (outputs - 1) if outputs > 1 else 0
    places = np.arange(outputs)[:, None]
    positions = places * step if align_corners and not antialias else (places + 0.5) * step - 0.5
    taps = np.arange(inputs) if antialias else np.arange(-2, inputs + 2)
    x = abs(taps - positions) / (max(step, 1) if antialias else 1)
    weights = np.maximum(1 - x, 0) if mode == "linear" else _keys(x, -0.5 if antialias else -0.75)
    matrix = weights @ np.eye(inputs)[taps.clip(0, inputs - 1)]
    return matrix / matrix.sum(1, keepdims=True)


def resize(
    data, size=None, scale=None, mode="nearest", align_corners=False, antialias=False, layout=None
):
    x = np.asarray(data, np.float64)
    first = 1 if layout and layout.endswith("C") else 2
    for axis, given in enumerate(np.broadcast_to(size or scale, x.ndim - 2), first):
        inputs = x.shape[axis]
        outputs, step = (given, inputs / given) if size else (int(inputs * given), 1 / given)
        if mode == "nearest":
            x = x.take((np.arange(outputs) * step).astype(int), axis)
        elif inputs != outputs or (mode == "cubic" and not antialias):
            matrix = _matrix(inputs, outputs, step, mode, align_corners, antialias)
            x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
    return x


def _allowance(want, args, options):
    """For linear mode, whose weights are positive, at positions that float32 holds exactly."""
    return 8 * resize(abs(np.asarray(args[0], np.float64)), **options)


def samples(*shape):
    from helpers import normal

    return [("resize", {"data": normal(*shape)}, {"scale": 2, "mode": "linear"})]


def differentiable(x, draw, rng):
    return [("resize", {"data": x}, {"scale": (2, 0.8), "mode": "cubic"})]


_X = np.linspace(-1, 1, 240, dtype="float32").reshape(2, 4, 5, 6)

TOLERANCES = {"resize": _allowance}
SUBJECTS = [
    ("resize", {"data": _X, "size": (7, 3)}),
    ("resize", {"data": _X, "scale": 0.7, "mode": "cubic", "antialias": True, "layout": "NHWC"}),
]
PACKED_EXTRAS = {
    "npx.resize": {
        **dict.fromkeys(("scale_0", "scale_1", "scale_2")),
        "axes": 2,
        "indices": [np.array([[0, 1], [3, -1]])],
        "weights": [np.full((2, 2), 0.5)],
    }
}
