"""The overlap of bounding boxes, and non-maximum suppression."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.chunking import Layout, only
from opsmith._core.declaration import Forward, Gradient, NoGradient, Op, Wanted, operator
from opsmith._core.dtypes import as_floats, working_dtype
from opsmith.ffi import get_function

__all__ = ["box_iou", "box_nms"]

_box_iou: Callable[..., Array] = get_function("npx.box_iou")
_box_nms: Callable[..., Array] = get_function("npx.box_nms")
select_boxes: Callable[..., Array] = get_function("npx.box_nms.select")


def _iou_chunks(operands: Arguments, options: Arguments) -> Layout:
    left, right = (
        [f"{name} {axis}" for axis in range(operands[name].ndim - 1)] for name in ("lhs", "rhs")
    )
    return Layout({"lhs": [*left, None], "rhs": [*right, None]}, [left + right])


@operator(_box_iou, gradient=NoGradient("MXNet defines none"), chunks=_iou_chunks)
def box_iou(
    lhs: Operand, rhs: Operand, format: str = "corner", *, out: Array | None = None
) -> Array:
    """Return the intersection over union (IoU) of each box of `lhs` with each of `rhs`.

    A box that is inverted or has no area gives 0, and one that is not finite gives NaN.

    Args:
        lhs, rhs: Of shapes `(*a, 4)` and `(*b, 4)`. The result has shape `(*a, *b)`.
        format: `corner` for `(x1, y1, x2, y2)`, or `center` for `(x, y, width, height)`.
        out: An array to receive the result.

    >>> box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1], [1, 1, 2, 2], [2, 2, 3, 3]])
    array([[0.5 , 0.25, 0.  ]])
    """
    return _box_iou(lhs, rhs, format, out)


def _kept_rows(rows: Array, arguments: Arguments) -> Array:
    """Return the row that each of `box_nms`'s comes from, or -1, for a batch of one axis."""
    start, id_index = int(arguments["coord_start"]), int(arguments["id_index"])
    scores, classes = rows[..., int(arguments["score_index"])], None
    if id_index >= 0:
        scores = np.where(rows[..., id_index] == int(arguments["background_id"]), np.nan, scores)
        classes = None if arguments["force_suppress"] else rows[..., id_index]
    limits = [arguments[name] for name in ("overlap_thresh", "valid_thresh", "topk")]
    boxes = rows[..., start : start + 4]
    kept = select_boxes(boxes, scores[:, None], classes, *limits, -1, arguments["in_format"], None)
    return kept[:, 0]


def _nms_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    data = arguments["data"]

    def backward(grad: Array) -> dict[str, Array]:
        shape, dtype = (math.prod(data.shape[:-2]), *data.shape[-2:]), working_dtype(data.dtype)
        kept = _kept_rows(as_floats(data, dtype).reshape(shape), arguments)
        images, places = np.nonzero(kept >= 0)
        moved = as_floats(grad, dtype).reshape(shape)[images, places]
        if arguments["in_format"] != arguments["out_format"]:
            box = moved[:, int(arguments["coord_start"]) :][:, :4]
            first, second = box[:, :2], box[:, 2:]
            if arguments["out_format"] == "center":
                box[:] = np.hstack([first / 2 - second, first / 2 + second])
            else:
                box[:] = np.hstack([first + second, (second - first) / 2])
        gradient = np.zeros(shape, dtype)
        gradient[images, kept[images, places]] = moved
        return {"data": gradient.reshape(data.shape)}

    return op(**arguments), backward


def _nms_chunks(operands: Arguments, options: Arguments) -> Layout:
    data = operands["data"]
    axes = only(data, *range(data.ndim - 2))
    return Layout({"data": axes}, [axes])


@operator(_box_nms, gradient=Gradient(_nms_rule, ("data",)), chunks=_nms_chunks)
def box_nms(
    data: Operand,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0.0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: str = "corner",
    out_format: str = "corner",
    *,
    out: Array | None = None,
) -> Array:
    """Keep the best boxes, dropping each that overlaps a better one that is kept.

    The result has the shape of `data`: the rows that are kept, by falling score with ties in their
    own order, and then rows of -1. A NaN score is dropped. A box that is not finite overlaps none.

    Args:
        data: Of shape `(..., boxes, width)`. By default a row is `(class, score, x1, y1, x2, y2)`,
            and any further columns go with it.
        overlap_thresh: A box is dropped if its IoU with a kept one is above this.
        valid_thresh: Only scores above this take part.
        topk: Only this many of the best scores take part. Negative for all.
        coord_start, score_index: The columns of the first coordinate and of the score.
        id_index: The column of the class, or -1 for none. Boxes then compete within their class.
        background_id: With `id_index`, a class that is dropped.
        force_suppress: Let boxes of different classes compete even so.
        in_format, out_format: `corner` for `(x1, y1, x2, y2)`, or `center` for
            `(x, y, width, height)`.
        out: An array to receive the result.

    >>> box_nms([[0, 0.5, 0, 0, 4, 4], [0, 0.9, 0, 0, 4, 3], [0, 0.2, 5, 5, 6, 6]])
    array([[ 0. ,  0.9,  0. ,  0. ,  4. ,  3. ],
           [ 0. ,  0.2,  5. ,  5. ,  6. ,  6. ],
           [-1. , -1. , -1. , -1. , -1. , -1. ]])
    """
    return _box_nms(
        data, overlap_thresh, valid_thresh, topk, coord_start, score_index, id_index,
        background_id, force_suppress, in_format, out_format, out,
    )  # fmt: skip
