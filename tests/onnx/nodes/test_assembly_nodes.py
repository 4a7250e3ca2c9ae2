"""Concat, Pad and the other nodes that copy pieces into place."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_single_nodes import axes_of, call, check, ints, laid_out, normal, tensors

from opsmith.ffi import get_function

CHANNELS_LAST = (0, 2, 3, 1)
concatenate = get_function("runtime.concatenate")


@pytest.mark.parametrize("dtype", ["f4", "u1", "i8", "c8"])
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_large_concat_of_mixed_layouts(every_target, dtype, axis):
    whole = np.abs(normal(6, 23, 61, 37) * 50).astype(dtype)
    first, empty, second, third = np.split(whole, [1, 1, 2], axis)
    for last in (third.copy(), laid_out(third, CHANNELS_LAST)):
        result = call("Concat", first, empty, second.copy(), last, axis=axis)
        np.testing.assert_array_equal(result, whole, strict=True)


@pytest.mark.parametrize("side", [3, 40])
def test_channels_stay_last(side):
    x = laid_out(normal(2, 16, side * 2, side * 2), CHANNELS_LAST)
    for result in [
        call("Concat", x, x[:, :5], axis=1),
        call("Concat", x, x, axis=2),
        call("Pad", x, ints([0, 0, 1, 2, 0, 3, 1, 2])),
        call("Pad", x, ints([0, 0, 1, 2, 0, 0, 1, 2]), mode="reflect"),
        call("DepthToSpace", x, blocksize=2),
        call("SpaceToDepth", x, blocksize=2),
    ]:
        assert result.transpose(CHANNELS_LAST).flags.c_contiguous


@pytest.mark.parametrize(
    ("parts", "axis", "message"),
    [
        ([], 0, "at least one array"),
        ([normal(2, 3), normal(2, 4)], 0, "differ only on axis 0"),
        ([normal(2, 3), normal(2)], 1, "differ only on axis 1"),
        ([normal(2), normal(2, dtype="f8")], 0, "one dtype"),
        ([normal(2)], 1, "out of bounds"),
    ],
)
def test_parts_that_do_not_fit_are_refused(parts, axis, message):
    with pytest.raises((ValueError, TypeError), match=message):
        concatenate(parts, axis, None)


@settings(max_examples=100)
@given(tensors(), st.sampled_from(["constant", "edge", "reflect", "wrap"]), st.data())
def test_pad_cuts_and_then_pads_as_numpy_does(x, mode, data):
    axes = data.draw(axes_of(x.ndim))
    pads, cut, widths = np.zeros((2, len(axes)), np.int64), x, np.zeros((x.ndim, 2), int)
    for column, axis in enumerate(axes):
        size = x.shape[axis]
        before, after = (data.draw(st.integers(-((size - 1) // 2), size)) for _ in range(2))
        pads[:, column], widths[axis] = (before, after), (max(before, 0), max(after, 0))
        cut = cut.take(range(max(-before, 0), size + min(after, 0)), axis)
    result = call("Pad", x, pads.ravel(), None, ints(axes), mode=mode)
    np.testing.assert_array_equal(result, np.pad(cut, widths, mode), strict=True)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), CHANNELS_LAST])
@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Pad", [], {"opset": 7, "pads": [0, 1, -1, 2, 0, 0, 3, -2], "value": 1.5}),
        ("Pad", [ints([0, 0, 2, 1, 0, 0, 1, 3])], {"mode": "reflect"}),
        ("Pad", [ints([0, 0, -7, 0, 0, 0, 3, 0])], {}),
        ("Tile", [ints([2, 1, 3, 2])], {}),
        ("Tile", [ints([1, 0, 1, 2])], {}),
        ("Trilu", [ints(-2)], {"upper": 0}),
        ("DepthToSpace", [], {"blocksize": 2}),
        ("DepthToSpace", [], {"blocksize": 2, "mode": "CRD"}),
        ("SpaceToDepth", [], {"blocksize": 3}),
        ("CenterCropPad", [ints([3, 15])], {"axes": [2, -1]}),
    ],
)
def test_in_either_memory_order(op, inputs, attributes, order):
    check(op, laid_out(normal(2, 8, 6, 12), order), *inputs, **attributes)


@pytest.mark.parametrize(
    ("op", "steering", "message"),
    [
        ("Pad", [1, 1], "two widths for each"),
        ("Pad", [-2, 0, -1, 0], "cut more than axis 0 holds"),
        ("Tile", [2], "a count for each"),
        ("Tile", [2, -1], "a count for each"),
    ],
)
def test_bad_values_are_refused(op, steering, message):
    with pytest.raises(ValueError, match=message):
        call(op, normal(2, 3), ints(steering))
