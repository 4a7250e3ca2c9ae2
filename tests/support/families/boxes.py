"""Boxes and regions, a box or a sample at a time."""

import math

import numpy as np

quietly = np.errstate(all="ignore")


def _wide(array):
    return np.asarray(array, np.float64)


def _working(*arrays):
    """Return the type that these operands are computed in, where rounding makes a decision."""
    sizes = [dtype.itemsize for a in arrays if (dtype := np.asarray(a).dtype).kind == "f"]
    return np.float32 if sizes and max(sizes) < 8 else np.float64


def _corners(boxes, format):
    first, second = boxes[..., :2], boxes[..., 2:]
    if format == "corner":
        return boxes
    return np.concatenate([first - second / 2, first + second / 2], -1)


def _centers(corners):
    low, high = corners[..., :2], corners[..., 2:]
    return np.concatenate([(low + high) / 2, high - low], -1)


@quietly
def _iou(a, b):
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(-1)
    union = sum((box[..., 2:] - box[..., :2]).prod(-1) for box in (a, b)) - shared
    is_finite = np.isfinite(a).all(-1) & np.isfinite(b).all(-1)
    return np.where(is_finite, np.where(shared > 0, shared / union, 0), np.nan)


def box_iou(lhs, rhs, format="corner"):
    a, b = _corners(_wide(lhs), format), _corners(_wide(rhs), format)
    return _iou(a.reshape(*a.shape[:-1], *[1] * (b.ndim - 1), 4), b)


def _greedy(order, corners, classes, is_too_much):
    kept = []
    for number in order:
        rivals = classes[kept] == classes[number]
        if not np.any(rivals & is_too_much(_iou(corners[kept], corners[number]))):
            kept.append(number)
    return kept


def box_nms(
    data, overlap_thresh=0.5, valid_thresh=0, topk=-1, coord_start=2, score_index=1, id_index=-1,
    background_id=-1, force_suppress=False, in_format="corner", out_format="corner",
):  # fmt: skip
    data, columns = _wide(data), slice(coord_start, coord_start + 4)
    result = np.full(data.shape, -1.0)
    for image in np.ndindex(data.shape[:-2]):
        rows = data[image].copy()
        is_valid = rows[:, score_index] > valid_thresh
        if id_index >= 0:
            is_valid &= rows[:, id_index] != background_id
        order = [at for at in np.argsort(-rows[:, score_index], stable=True) if is_valid[at]]
        by_class = id_index >= 0 and not force_suppress
        classes = np.trunc(rows[:, id_index]) if by_class else np.zeros(len(rows))
        corners = _corners(rows[:, columns], in_format)
        order = order if topk < 0 else order[:topk]
        kept = _greedy(order, corners, classes, lambda iou: iou > overlap_thresh)
        if in_format != out_format:
            rows[:, columns] = corners if out_format == "corner" else _centers(corners)
        result[image][: len(kept)] = rows[kept]
    return result


@quietly
def box_decode(data, anchors, std0=1, std1=1, std2=1, std3=1, clip=-1, format="center"):
    offsets = _wide(data) * [std0, std1, std2, std3]
    anchors = _wide(anchors) if format == "center" else _centers(_wide(anchors))
    growth = np.exp(offsets[..., 2:].clip(None, clip if clip > 0 else np.inf))
    centers = anchors[..., :2] + offsets[..., :2] * anchors[..., 2:]
    return _corners(np.concatenate([centers, growth * anchors[..., 2:]], -1), "center")


def multibox_prior(data, sizes=(1,), ratios=(1,), clip=False, steps=(-1, -1), offsets=(0.5, 0.5)):
    height, width = np.shape(data)[2:]
    down, across = steps if steps[0] > 0 else (1 / height, 1 / width)
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    sides = [(size * ratio**0.5 * height / width, size / ratio**0.5) for size, ratio in kinds]
    boxes = [
        [(x + offsets[1]) * across, (y + offsets[0]) * down, *side]
        for y, x in np.ndindex(height, width)
        for side in sides
    ]
    corners = _corners(_wide([boxes]), "center")
    return corners.clip(0, 1) if clip else corners


def multibox_detection(
    cls_prob, loc_pred, anchor, clip=True, threshold=0.01, background_id=0, nms_threshold=0.5,
    force_suppress=False, variances=(0.1, 0.1, 0.2, 0.2), nms_topk=-1,
):  # fmt: skip
    batch, classes, count = np.shape(cls_prob)
    chances = _wide(cls_prob)[:, np.arange(classes) != background_id]
    boxes = box_decode(np.reshape(loc_pred, (batch, count, 4)), anchor, *variances, format="corner")
    boxes = boxes.clip(0, 1) if clip else boxes
    result = np.full((batch, count, 6), -1.0)
    for image in range(batch):
        rows = np.column_stack([chances[image].argmax(0), chances[image].max(0), boxes[image]])
        rows = rows[rows[:, 1] >= threshold]
        if 0 < nms_threshold <= 1:
            order = np.argsort(-rows[:, 1], stable=True)[: nms_topk if nms_topk > 0 else None]
            rows[: len(order)] = rows[order]
            labels = rows[:, 0] * (not force_suppress)
            kept = _greedy(range(len(order)), rows[:, 2:], labels, lambda iou: iou >= nms_threshold)
            rows[~np.isin(np.arange(len(rows)), kept), 0] = -1
        result[image, : len(rows)] = rows
    return result


def _covered(start, end, bins):
    first, last = (np.copysign(np.floor(abs(float(at)) + 0.5), at) for at in (start, end))
    step = type(start)(max(last - first + 1, 1)) / bins
    edges = [(math.floor(i * step), math.ceil((i + 1) * step)) for i in range(bins)]
    return [slice(*(max(int(first) + edge, 0) for edge in pair)) for pair in edges]


def roi_pooling(data, rois, pooled_size, spatial_scale=1.0):
    real, (rows, columns) = _working(data, rois), np.broadcast_to(pooled_size, 2).tolist()
    data, rois = _wide(np.asarray(data, real)), np.asarray(rois, real)
    result = np.zeros((len(rois), data.shape[1], rows, columns))
    for at in np.flatnonzero(rois[:, 0] >= 0):
        x1, y1, x2, y2 = rois[at, 1:] * real(spatial_scale)
        for i, down in enumerate(_covered(y1, y2, rows)):
            for j, across in enumerate(_covered(x1, x2, columns)):
                if (window := data[int(rois[at, 0]), :, down, across]).size:
                    result[at, :, i, j] = window.max((1, 2))
    return result


def _sampling(start, end, bins, length, sample_ratio, aligned):
    """Return each pixel's weight in each bin, along one axis."""
    step = (end - start if aligned else max(end - start, type(start)(1))) / bins
    samples = sample_ratio if sample_ratio > 0 else math.ceil(step)
    weights = np.zeros((bins, length))
    for i, sample in np.ndindex(bins, max(samples, 0)):
        position = float(start + i * step + (sample + 0.5) * step / samples)
        if -1 <= position <= length:
            distances = abs(np.arange(length) - min(max(position, 0), length - 1))
            weights[i] += (1 - distances).clip(0) / samples
    return weights


def roi_align(data, rois, pooled_size, spatial_scale=1.0, sample_ratio=-1, aligned=False):
    real, (rows, columns) = _working(data, rois), np.broadcast_to(pooled_size, 2).tolist()
    data, rois = _wide(data), np.asarray(rois, real)
    result = np.zeros((len(rois), data.shape[1], rows, columns))
    for at in np.flatnonzero(rois[:, 0] >= 0):
        x1, y1, x2, y2 = rois[at, 1:] * real(spatial_scale) - real(0.5 * aligned)
        down = _sampling(y1, y2, rows, data.shape[2], sample_ratio, aligned)
        across = _sampling(x1, x2, columns, data.shape[3], sample_ratio, aligned)
        result[at] = down @ data[int(rois[at, 0])] @ across.T
    return result


def _decode_tolerance(want, args, options):
    # A corner is a difference of a center and half a side, each made from the anchor.
    terms = (np.abs(each).max(-1, keepdims=True) for each in (want, _wide(args[1])))
    return 16 * sum(terms) * (1 + np.abs(_wide(args[0])).max(-1, keepdims=True))


def _align_tolerance(want, args, options):
    # The rounding of 1 - fraction is an absolute error in a weight.
    return 8 * np.abs(_wide(args[0])).max(initial=0)


TOLERANCES = {
    "box_decode": _decode_tolerance,
    "multibox_detection": lambda want, args, options: 16 * np.abs(want).max(initial=1),
    "multibox_prior": lambda want, args, options: 16,
    "roi_align": _align_tolerance,
    "roi_pooling": lambda want, args, options: 0,
}


def random_boxes(*shape, seed=0, side=0.5):
    """Return corners that start within the unit square, as float32."""
    rng = np.random.default_rng([seed, *shape])
    low = rng.random((*shape, 2))
    return np.concatenate([low, low + side * rng.uniform(0.1, 1, low.shape)], -1).astype("float32")


def detections(*shape, seed=0, side=0.5):
    """Return rows of a class, a score and corners."""
    rng = np.random.default_rng([seed, *shape, 1])
    columns = [rng.integers(0, 3, (*shape, 1)), rng.random((*shape, 1))]
    return np.concatenate([*columns, random_boxes(*shape, seed=seed, side=side)], -1, dtype="f4")


def samples(batch, channels, height, width):
    rng, count = np.random.default_rng(0), 2 * height
    x = rng.standard_normal((batch, channels, height, width), "float32")
    anchors = random_boxes(1, count)
    offsets = rng.standard_normal((batch, count, 4), "float32")
    predictions = {
        "cls_prob": rng.random((batch, 3, count), "float32"),
        "loc_pred": offsets.reshape(batch, -1),
        "anchor": anchors,
    }
    # Tests scale and flip the arrays, so the first and the last column are both batch indices.
    rois = np.column_stack([[0] * batch, random_boxes(batch)[:, :3], [1] * batch]).astype("f4")
    regions = {"pooled_size": (height, width), "spatial_scale": height - 0.3}
    return [
        ("box_iou", {"lhs": random_boxes(batch, count), "rhs": random_boxes(5 * width)}, {}),
        ("box_nms", {"data": detections(batch, 2 * count)}, {"overlap_thresh": 0.237}),
        ("box_decode", {"data": offsets, "anchors": anchors}, {"std2": 0.2, "format": "corner"}),
        ("multibox_prior", {"data": x[:, :1]}, {"sizes": (0.5, 0.2), "ratios": (1, 2)}),
        ("multibox_detection", predictions, {"nms_threshold": 0.237}),
        ("roi_pooling", {"data": x, "rois": rois}, regions),
        ("roi_align", {"data": x, "rois": rois}, regions),
    ]


def differentiable(x, draw, rng):
    batch, _, height, width = x.shape
    corners = rng.integers(0, [width, height], (12, 2, 2))
    rois = np.column_stack([rng.integers(0, batch, 12), np.sort(corners, 1).reshape(-1, 4)])
    rows = _wide(detections(batch, 3))
    return [
        ("box_nms", {"data": rows}, {"overlap_thresh": 0.1, "out_format": "center"}),
        ("roi_pooling", {"data": x, "rois": rois}, {"pooled_size": (2, 3)}),
        ("roi_align", {"data": x, "rois": rois}, {"pooled_size": (2, 3), "spatial_scale": 1.1}),
    ]


_ROWS = detections(2, 7)
SUBJECTS = [("box_iou", {"lhs": random_boxes(2), "rhs": random_boxes(3)})]
PACKED_EXTRAS = {
    "npx.box_nms": {
        "boxes": _ROWS[..., 2:].copy(),
        "scores": _ROWS[:, None, :, 1].copy(),
        "classes": _ROWS[..., 0].copy(),
        "most": 3,
        "format": "any_corners",
    }
}
NEEDS_FIRST_SIZE = ("multibox_detection", "multibox_prior", "roi_align", "roi_pooling")
