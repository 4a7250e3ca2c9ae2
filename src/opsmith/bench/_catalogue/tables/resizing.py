"""opsmith's resizing."""

import math

from ..._cases import Case, Options, Shape
from ..domains import X
from ..dtypes import FLOATS
from ..entry import each
from ..families import Family, require, side
from ..judges.values import summed
from ..options import flag, number, one_of

_MODES = ("linear", "nearest", "cubic")
_IMAGES = Family(
    "one shape: batch, channels and 1 to 3 spatial axes",
    lambda data: 3 <= len(data) <= 5,
    lambda size: ((1, 4, *[side(size // 4)] * 2),),
)


def _spatial(case: Case) -> Shape:
    return case.shapes[0][1:-1] if "layout" in case.options else case.shapes[0][2:]


def _check(case: Case) -> None:
    options, rank = case.options, len(case.shapes[0])
    require(len(options.get("layout", "N" * rank)) == rank, f"the layout must name {rank} axes")
    require(min(_spatial(case)) * options["scale"] >= 1, "the scale leaves nothing of an axis")
    corners, antialias = options.get("align_corners"), options.get("antialias")
    is_plain = not (corners or antialias)
    require(is_plain or options["mode"] != "nearest", "nearest has no align_corners or antialias")
    require(not (corners and antialias), "libraries differ on align_corners with antialias")


def _result_size(case: Case) -> int:
    return int(math.prod(case.shapes[0]) * case.options["scale"] ** len(_spatial(case)))


def _presets(data: Shape) -> list[Options]:
    return [{"mode": mode} for mode in _MODES]


OPERATORS = each(
    "npx.resize",
    X,
    dtypes=FLOATS,
    judge=summed,
    family=_IMAGES,
    grad=True,
    options={
        "scale": number(2, 1 / 1024, 1024),
        "mode": one_of(*_MODES),
        "align_corners": flag(),
        "antialias": flag(),
        "layout": one_of(None, "NWC", "NHWC", "NDHWC"),
    },
    check=_check,
    presets=_presets,
    limit=1024**2,
    scratch=_result_size,
    namespace="npx",
    group="resizing",
)
