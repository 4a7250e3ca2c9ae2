"""The packed function that rotates by a model's own cosines and sines."""

import numpy as np
import pytest
from helpers import assert_close, normal

from opsmith.ffi import get_function

by_tables = get_function("npx.rope.by_tables")


def rotated(x, cos, sin, interleaved):
    count = cos.shape[-1]
    if interleaved:
        first, second = slice(0, count, 2), slice(1, count, 2)
    else:
        first, second = slice(count // 2), slice(count // 2, count)
    x = x.astype(np.float64)
    y = x.copy()
    y[..., first] = x[..., first] * cos[..., first] - x[..., second] * sin[..., first]
    y[..., second] = x[..., second] * cos[..., second] + x[..., first] * sin[..., second]
    return y


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("interleaved", [False, True])
def test_widths_layouts_and_broadcasts(dtype, interleaved):
    for width, count in [(2, 2), (6, 6), (9, 4), (34, 34), (80, 32), (130, 130)]:
        x = normal(3, 50, 4, width, dtype=dtype).swapaxes(1, 2)
        for view, rows in [
            (x, (3, 1, 50)),
            (x[::-1], (50,)),
            (x[0, 0, 0], ()),
            (x.T.copy().T, (4, 1)),
        ]:
            cos, sin = normal(2, *rows, count, dtype=dtype, seed=1)
            got = by_tables(view, cos, sin, count, interleaved, None)
            assert_close(got, rotated(view, cos, sin, interleaved), atol=32 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("data", "cos", "sin", "count", "message"),
    [
        ((1, 1, 1, 1, 4), (4,), (4,), 4, "1 to 4 axes"),
        ((3, 4), (6,), (6,), 6, "at most the width"),
        ((3, 4), (3,), (3,), 3, "must be even"),
        ((3, 4), (4,), (3, 4), 4, "the shape of cos"),
        ((3, 4), (2, 4), (2, 4), 4, "must broadcast"),
        ((3, 4), (), (), 4, "must broadcast"),
        ((3, 4), (3,), (3,), 4, "a column for each"),
    ],
)
def test_bad_shapes(data, cos, sin, count, message):
    with pytest.raises(ValueError, match=message):
        by_tables(np.ones(data), np.ones(cos), np.ones(sin), count, False, None)
