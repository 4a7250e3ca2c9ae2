"""Overlap, suppression and anchors."""

import numpy as np
import pytest
import reference
from families.boxes import detections, random_boxes
from helpers import assert_close, assert_same, check, normal, planted, refuses
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan
from onnx_nodes import run_node

from opsmith import ffi, npx, vjp

select = ffi.get_function("npx.box_nms.select")
every_target = pytest.mark.usefixtures("every_target")
formats = st.sampled_from(["corner", "center"])


@every_target
@pytest.mark.parametrize("format", ["corner", "center"])
@pytest.mark.parametrize(
    "shapes", [((), ()), ((3,), (2, 17)), ((70,), (1100,)), ((0,), (3,))], ids=str
)
def test_iou(shapes, format, dtype):
    lhs, rhs = (random_boxes(*shape, seed=at).astype(dtype) for at, shape in enumerate(shapes))
    assert_close(npx.box_iou(lhs, rhs, format), reference.box_iou(lhs, rhs, format), atol=2e-5)


@every_target
def test_iou_of_boxes_that_are_empty_or_not_finite(dtype):
    odd = np.array(
        [[3, 3, 1, 1], [1, 3, 3, 1], [1, 1, 1, 1], [0, 0, inf, 4], [0, nan, 4, 4]], dtype
    )
    plain, want = np.array([0, 0, 4, 4], dtype), np.array([0, 0, 0, nan, nan], dtype)
    for got in npx.box_iou(odd, plain), npx.box_iou(plain, odd), npx.box_iou(odd, odd).diagonal():
        assert_same(got, want)


@every_target
def test_huge_and_tiny_boxes_overlap_as_others_do(dtype):
    info, data = np.finfo(dtype), detections(90).astype(dtype)
    data[:, 2:] = np.round(256 * data[:, 2:]) / 128 - 1.5
    for power in (info.maxexp - 1, info.minexp - info.nmant + 7):
        scales = np.ldexp(np.ones(6, dtype), [0, 0, power, power, power, power])
        scaled = data * scales
        assert_same(
            npx.box_iou(scaled[:, 2:], scaled[:, 2:]), npx.box_iou(data[:, 2:], data[:, 2:])
        )
        assert_same(npx.box_nms(scaled, 0.2)[:, 1], npx.box_nms(data, 0.2)[:, 1])


@every_target
@given(
    st.integers(0, 70),
    st.fixed_dictionaries(
        {
            "overlap_thresh": st.sampled_from([0, 0.125, 0.5, 1]),
            "valid_thresh": st.sampled_from([-1, 0, 2]),
            "topk": st.integers(-1, 50),
            "id_index": st.sampled_from([-1, 6]),
            "background_id": st.integers(-1, 1),
            "force_suppress": st.booleans(),
            "in_format": formats,
            "out_format": formats,
        }
    ),
)
def test_nms_options_with_ties_and_inverted_boxes(count, options):
    rng = np.random.default_rng(count)
    data = rng.integers(-1, 5, (2, count, 7)).astype("float32")
    data[..., 2:4] += 2
    options |= {"coord_start": 0, "score_index": 5}
    assert_same(npx.box_nms(data, **options), reference.box_nms(data, **options).astype("float32"))


@every_target
def test_nms_of_values_that_are_not_finite(dtype):
    box = [0, 0, 2, 2]
    rows = [
        [0, nan, *box],
        [0, 1, *box],
        [0, 2, 0, 0, inf, 2],
        [0, 3, nan, 0, 2, 2],
        [0, inf, *box],
    ]
    data = np.array(rows, dtype)
    assert_same(npx.box_nms(data), np.vstack([data[[4, 3, 2]], np.full((2, 6), -1, dtype)]))


@pytest.mark.parametrize(
    "formats", [("corner", "corner"), ("corner", "center"), ("center", "corner")]
)
def test_nms_gradient(formats):
    options = {"id_index": 6, "background_id": 0, "topk": 9, "overlap_thresh": 0.1}
    options |= {"in_format": formats[0], "out_format": formats[1]}
    data = detections(2, 20).astype("float64")
    data = np.concatenate([data, data[..., :1]], -1)
    result, pullback = vjp(npx.box_nms, data, **options)
    grad, step = normal(*data.shape, dtype="float64"), 1e-7 * normal(*data.shape, seed=1)
    step[..., 6] = 0
    change = npx.box_nms(data + step, **options) - result
    assert_close(np.sum(pullback(grad)[0] * step), np.sum(grad * change), rtol=1e-6)


@every_target
@pytest.mark.parametrize(("count", "most"), [(1, 1), (300, 300), (300, 7), (21_000, 40)])
@pytest.mark.parametrize("format", ["any_corners", "center"])
def test_selection_is_that_of_onnx_runtime(count, most, format):
    boxes, scores = random_boxes(2, count), normal(2, 3, count).round(1)
    boxes[:, ::3] = boxes[:, ::3, [2, 1, 0, 3]]
    limits = np.array([most]), np.float32([0.3]), np.float32([-2])
    want = run_node(
        "NonMaxSuppression", boxes, scores, *limits, center_point_box=int(format == "center")
    )
    kept = select(boxes, scores, None, 0.3, -2, -1, most, format, None)
    assert_same(np.column_stack([*np.nonzero(kept >= 0)[:2], kept[kept >= 0]]), want)


@pytest.mark.parametrize("options", [{}, {"clip": 0.3, "std0": 0.1, "std3": 2, "format": "corner"}])
@pytest.mark.parametrize("batch", [1, 2])
def test_decode(options, batch, dtype):
    check(npx.box_decode, normal(2, 9, 4, dtype=dtype), random_boxes(batch, 9), **options)


def test_priors():
    options = {"sizes": [0.9, 0.2], "ratios": [2, 0.5, 3], "steps": (0.3, 0.1), "offsets": (0, 0.7)}
    for clip in (False, True):
        check(npx.multibox_prior, normal(0, 2, 3, 5), clip=clip, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.7, "nms_topk": 9},
        {"threshold": 2},
        {"background_id": 2, "clip": False, "variances": (0.3, 0.2, 0.1, 0.4)},
        {"background_id": -1, "force_suppress": True, "nms_threshold": 0.1},
        {"nms_threshold": -1},
    ],
    ids=str,
)
def test_detection(options, dtype):
    chances = planted(abs(normal(2, 4, 40, dtype=dtype)) / 3, (0, 1, 5), nan)
    check(npx.multibox_detection, chances, normal(2, 160), random_boxes(1, 40), **options)


def test_only_multibox_detection_suppresses_at_a_tie():
    rows = np.array([[0, 0.9, 0, 0, 1, 1], [0, 0.8, 0, 0, 1, 0.5]])
    assert_same(npx.box_nms(rows), rows)
    got = npx.multibox_detection([[[0.1, 0.2], rows[:, 1]]], np.zeros((1, 8)), [rows[:, 2:]])
    assert_same(got[0], planted(rows, (1, 0), -1))


@pytest.mark.parametrize(
    ("op", "shapes", "options"),
    [
        (npx.box_nms, [(3, 6)], {"coord_start": 3}),
        (npx.box_nms, [(3, 6)], {"score_index": 6}),
        (npx.box_nms, [(3, 6)], {"id_index": -2}),
        (npx.box_nms, [(3, 6)], {"overlap_thresh": nan}),
        (npx.box_nms, [(3, 6)], {"in_format": "xyxy"}),
        (npx.multibox_prior, [(1, 1, 2, 2)], {"ratios": [1, -1]}),
        (npx.multibox_prior, [(1, 1, 2, 2)], {"steps": [1, -1]}),
        (npx.multibox_detection, [(1, 2, 3), (1, 12), (1, 3, 4)], {"background_id": 2}),
        (npx.multibox_detection, [(1, 2, 3), (1, 12), (1, 3, 4)], {"variances": [1, 1]}),
    ],
)
def test_bad_options(op, shapes, options):
    refuses(ValueError, *options, op, *map(np.ones, shapes), **options)
