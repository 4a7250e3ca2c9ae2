"""opsmith's boxes and regions."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..._cases import Case, Shape
from ..._worker.wire import Array
from ..arguments import Draw, Operand
from ..domains import X, uniform
from ..dtypes import FLOATS
from ..entry import each
from ..families import Family, require, side
from ..judges.values import exact, summed, within
from ..options import flag, number, sizes, whole

_npx = partial(each, dtypes=FLOATS, namespace="npx", group="boxes")
_SPATIAL_SCALE = 1 / 16


def _corners(draw: Draw) -> Array:
    """Boxes within the unit square, whose sides are from 0.1 to 0.4."""
    sides = draw.rng.uniform(0.1, 0.4, (*draw.shape[:-1], 2))
    starts = draw.rng.uniform(0, 1 - sides)
    return np.concatenate([starts, starts + sides], -1)


def _detections(draw: Draw) -> Array:
    column = (*draw.shape[:-1], 1)
    classes, scores = draw.rng.integers(4, size=column), draw.rng.uniform(0.01, 1, column)
    return np.concatenate([classes, scores, _corners(draw)], -1)


def _regions(draw: Draw) -> Array:
    batch, _, height, width = draw.case.shapes[0]
    corners = _corners(draw) * ([width, height] * 2) / _SPATIAL_SCALE
    return np.column_stack([draw.rng.integers(batch, size=len(corners)), corners])


def _check_grid(case: Case) -> None:
    require(len(case.options["pooled_size"]) == 2, "pooled_size must be a height and a width")


def _pooled_size(case: Case) -> int:
    return math.prod((case.shapes[1][0], case.shapes[0][1], *case.options["pooled_size"]))


def _are_boxes(*shapes: Shape) -> bool:
    return all(len(shape) == 2 and shape[1] == 4 for shape in shapes)


_TWO_LISTS = Family(
    "one or two shapes BOXESx4",
    _are_boxes,
    lambda size: ((side(size), 4),) * 2,
    lambda lhs: lhs,
    lambda lhs, rhs: max(lhs[0], 4) * max(rhs[0], 4),
)
_DETECTIONS = Family(
    "one shape, ending in BOXESx6",
    lambda data: len(data) >= 2 and data[-1] == 6,
    lambda size: ((max(2, size // 6), 6),),
)
_OFFSETS = Family(
    "one shape BATCHxBOXESx4",
    lambda data: len(data) == 3 and data[2] == 4,
    lambda size: ((2, max(1, size // 8), 4),),
)
_MAP = Family(
    "one shape BATCHxCHANNELSxHEIGHTxWIDTH",
    lambda data: len(data) == 4,
    lambda size: ((1, 4, *[side(size // 4)] * 2),),
)
_CHANCES = Family(
    "one shape BATCHxCLASSESxANCHORS, with 2 classes or more",
    lambda chances: len(chances) == 3 and chances[1] > 1,
    lambda size: ((1, 8, max(2, size // 8)),),
)
_MAP_AND_REGIONS = Family(
    "data and region shapes, BATCHxCHANNELSxHEIGHTxWIDTH,REGIONSx5",
    lambda data, rois: len(data) == 4 and rois[1:] == (5,),
    lambda size: ((1, 16, *[side(size // 16)] * 2), (side(size // 16), 5)),
)
_BOXES = Operand(_corners)
_ROIS = Operand(_regions).second.constant
_GRID = {"pooled_size": replace(sizes(), default=(4, 4))}
_by_region = partial(
    _npx,
    kwargs={"spatial_scale": _SPATIAL_SCALE},
    family=_MAP_AND_REGIONS,
    grad=True,
    check=_check_grid,
    scratch=_pooled_size,
    limit=1024**2,
)

OPERATORS = [
    *_npx("box_iou", _BOXES, _BOXES.second, family=_TWO_LISTS, judge=within(1)),
    # A step may reorder the boxes, so finite differences cannot judge its gradient.
    *_npx(
        "box_nms",
        Operand(_detections),
        family=_DETECTIONS,
        judge=exact,
        options={"overlap_thresh": number(0.5, 0, 1)},
        limit=128**2,
    ),
    *_npx(
        "box_decode",
        *(X, _BOXES.shaped(lambda case: (1, *case.shapes[0][1:]))),
        kwargs={"std0": 0.1, "std1": 0.1, "std2": 0.2, "std3": 0.2, "format": "corner"},
        family=_OFFSETS,
        judge=summed,
    ),
    *_npx(
        "multibox_prior",
        X,
        kwargs={"sizes": (0.5, 0.25), "ratios": (1.0, 2.0, 0.5)},
        family=_MAP,
        judge=within(1),
        scratch=lambda case: 16 * math.prod(case.shapes[0][2:]),
        limit=1024**2,
    ),
    *_npx(
        "multibox_detection",
        uniform(0, 1),
        X.shaped(lambda case: (case.shapes[0][0], 4 * case.shapes[0][2])),
        _BOXES.shaped(lambda case: (1, case.shapes[0][2], 4)),
        family=_CHANCES,
        judge=within(1),
        options={"nms_threshold": number(0.5, 0.01, 1)},
        limit=128**2,
    ),
    *_by_region("roi_pooling", X, _ROIS, judge=exact, options=_GRID),
    *_by_region(
        "roi_align",
        *(X, _ROIS),
        judge=summed,
        options={**_GRID, "sample_ratio": whole(-1), "aligned": flag()},
    ),
]
