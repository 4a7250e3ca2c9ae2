"""roi_pooling and roi_align."""

import numpy as np
import pytest
from helpers import assert_close, assert_same, check, normal, planted, refuses
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan
from onnx_nodes import run_node

from opsmith import npx, vjp

every_target = pytest.mark.usefixtures("every_target")
every_op = pytest.mark.parametrize("op", [npx.roi_pooling, npx.roi_align], ids=["max", "align"])


def regions(count, data, seed=0):
    """Some are inverted, and some are partly or wholly outside."""
    rng, (batch, _, height, width) = np.random.default_rng(seed), data.shape
    starts = rng.uniform(-0.3, 1.1, (count, 2))
    corners = np.hstack([starts, starts + rng.uniform(-0.1, 0.9, (count, 2))]) * (
        [width, height] * 2
    )
    return np.column_stack([rng.integers(0, batch, count), corners]).astype(data.dtype)


@pytest.mark.usefixtures("every_isa")
@given(
    shape=st.tuples(st.integers(1, 2), st.integers(1, 35), st.integers(1, 20), st.integers(1, 20)),
    grid=st.tuples(st.integers(1, 7), st.integers(1, 7)),
    count=st.integers(0, 6),
    sample_ratio=st.integers(-1, 3),
    aligned=st.booleans(),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_any_geometry(shape, grid, count, sample_ratio, aligned, dtype):
    data = normal(*shape, dtype=dtype)
    rois, options = regions(count, data, sum(shape)), {"pooled_size": grid, "spatial_scale": 0.9}
    check(npx.roi_pooling, data, rois, **options)
    check(npx.roi_align, data, rois, **options, sample_ratio=sample_ratio, aligned=aligned)


@every_target
@pytest.mark.parametrize("sample_ratio", [0, 2])
@pytest.mark.parametrize("mode", ["half_pixel", "output_half_pixel"])
def test_align_is_that_of_onnx_runtime(sample_ratio, mode):
    data = normal(2, 19, 25, 34)
    rois = regions(40, data)
    rois[:, 3:] = np.maximum(rois[:, 1:3], rois[:, 3:])
    want = run_node(
        "RoiAlign", data, rois[:, 1:].copy(), rois[:, 0].astype("int64"), output_height=7,
        output_width=5, sampling_ratio=sample_ratio, coordinate_transformation_mode=mode,
    )  # fmt: skip
    assert_close(
        npx.roi_align(data, rois, (7, 5), 1, sample_ratio, mode == "half_pixel"), want, atol=2e-5
    )


@every_target
def test_pooling_is_that_of_onnx_runtime():
    data = normal(2, 19, 50, 68)
    rois = regions(60, data)
    assert_same(
        npx.roi_pooling(data, rois, 7), run_node("MaxRoiPool", data, rois, pooled_shape=(7, 7))
    )


@every_target
@every_op
def test_few_channels_give_the_bits_of_many(op, dtype):
    """Few are read in place, and many from a copy."""
    data = normal(2, 21, 9, 11, dtype=dtype)
    rois = regions(30, data)
    result, pullback = vjp(op, data, rois, (3, 7))
    grad = normal(*result.shape, dtype=dtype)
    gradient = pullback(grad)[0]
    # Both are linear in the data while the maxima stay where they are.
    assert_close(
        np.sum(gradient * data, dtype=float), np.sum(grad * result, dtype=float), atol=1e-3
    )
    for channels in (np.s_[:, :3], np.s_[:, -4:]):
        part, pull_part = vjp(op, data[channels], rois, (3, 7))
        assert_same(part, result[channels])
        assert_same(pull_part(grad[channels])[0], gradient[channels])


@every_op
def test_a_map_too_large_to_copy(op):
    data = normal(1, 5, 520, 520)
    check(op, data, np.float32([[0, 0, 0, 519, 519], [0, 400, 9, 500, 99]]), pooled_size=2)


@every_target
@pytest.mark.parametrize("channels", [1, 17])
def test_the_maximum_of_ties_infinities_and_nan(channels):
    data = np.tile(np.float32([1, 1, -inf, -inf, nan, inf, 2, nan]), (1, channels, 1, 1))
    result, pullback = vjp(npx.roi_pooling, data, np.float32([[0, 0, 0, 7, 0]] * 2), (1, 4))
    assert_same(result[1, -1, 0], np.float32([1, -inf, nan, nan]))
    assert_same(pullback(np.ones_like(result))[0][0, -1, 0], np.float32([2, 0, 2, 0, 2, 0, 0, 2]))


@every_op
def test_padding_gives_zeros_and_takes_no_gradient(op):
    result, pullback = vjp(op, normal(1, 2, 4, 4), np.float32([[-1, 0, 0, 3, nan]]), 2)
    assert_same(result, np.zeros((1, 2, 2, 2), "float32"))
    assert not pullback(result + 1)[0].any()


def test_huge_regions(dtype):
    data = np.ones((1, 1, 4, 6), dtype)
    check(npx.roi_align, data, np.array([[0, -3000, 0, 4000.5, 3]], dtype), pooled_size=(1, 2))
    for size in (1e9, 1e19, 1e38):
        rois = np.array([[0, -size, -size, size, size]], dtype)
        assert_close(npx.roi_align(data, rois, 3), np.zeros((1, 1, 3, 3)), atol=1e-15)
        assert_same(npx.roi_pooling(data, rois, 3)[0, 0], np.diag([0, 1, 0]).astype(dtype))


@every_op
@pytest.mark.parametrize(
    ("error", "column", "value"),
    [
        *((IndexError, 0, value) for value in (2, 0.5, -0.5, 1e30, inf)),
        *((ValueError, column, nan) for column in range(5)),
        *((ValueError, 3, value) for value in (inf, -inf, 3e38)),
    ],
)
def test_bad_regions_leave_out_alone(op, error, column, value):
    data, out = normal(2, 3, 4, 5), np.ones((3, 3, 2, 2), "float32")
    refuses(
        error, "row 2", op, data, planted(regions(3, data), (2, column), value), 2, 2.0, out=out
    )
    assert np.all(out == 1)
