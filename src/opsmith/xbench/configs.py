"""Configs: dicts that give a benchmark its shapes, dtype and keywords.

A `get_random_*` function draws one config, with one of `dtypes`; `random.seed` makes the draws
repeat. The others return six fixed configs of growing size, all with the first of `dtypes`.
"""

import math
import random
from typing import Any

import numpy as np

from ._dtypes import Dtypes, dtype_names

__all__ = [
    "get_arange_configs",
    "get_broadcast_configs",
    "get_linspace_configs",
    "get_random_arange_config",
    "get_random_broadcast_config",
    "get_random_linspace_config",
    "get_random_shape_config",
    "get_random_size_config",
    "get_random_withaxis_config",
    "get_size_axis_configs",
    "get_size_configs",
]

Config = dict[str, Any]

_MAX_RANDOM_SIZE = 4_000_000
_SHAPES = ((28, 28), (64, 64), (128, 256), (512, 512), (1000, 1000), (2500, 4000))


def get_random_size_config(dtypes: Dtypes = "RealTypes") -> Config:
    """Draw a 1-D `shape` of up to four million elements, and a `dtype`."""
    return {"shape": (_draw_size(_MAX_RANDOM_SIZE),), "dtype": _draw_dtype(dtypes)}


def get_random_shape_config(dtypes: Dtypes = "RealTypes") -> Config:
    """Draw a `shape` of two to six axes, and a `dtype`."""
    return {"shape": _draw_shape(), "dtype": _draw_dtype(dtypes)}


def get_random_withaxis_config(dtypes: Dtypes = "RealTypes") -> Config:
    """Draw a `shape` of two to six axes, a `dtype` and an `axis`."""
    config = get_random_shape_config(dtypes)
    return {**config, "axis": random.randrange(len(config["shape"]))}


def get_random_broadcast_config(dtypes: Dtypes = "RealTypes") -> Config:
    """Draw `shape1`, a `shape2` that is stretched along some of its axes, and a `dtype`."""
    shape = _draw_shape()
    stretched = random.sample(range(len(shape)), random.randrange(1, len(shape)))
    other = tuple(1 if axis in stretched else size for axis, size in enumerate(shape))
    return {"shape1": shape, "shape2": other, "dtype": _draw_dtype(dtypes)}


def get_random_arange_config(dtypes: Dtypes = "RealTypes") -> Config:
    """Draw a `dtype`, and a `start` and `stop` between which it holds every integer."""
    dtype = _draw_dtype(dtypes)
    stop = _draw_size(min(_counts_up_to(dtype), _MAX_RANDOM_SIZE))
    return {"start": random.randrange(stop // 2), "stop": stop, "dtype": dtype}


def get_random_linspace_config(dtypes: Dtypes = "RealTypes") -> Config:
    """Draw `start`, `stop`, `dtype` and the number of points, `num`."""
    return {**get_random_arange_config(dtypes), "num": _draw_size(_MAX_RANDOM_SIZE)}


def get_size_configs(dtypes: Dtypes = "RealTypes") -> list[Config]:
    """Return a `shape` and `dtype` for each of six sizes, from 784 to ten million elements."""
    dtype = dtype_names(dtypes)[0]
    return [{"shape": shape, "dtype": dtype} for shape in _SHAPES]


def get_size_axis_configs(dtypes: Dtypes = "RealTypes") -> list[Config]:
    """Return the six sizes, with an `axis` that is the first and the last in turn."""
    return [
        {**config, "axis": len(config["shape"]) - 1 if number % 2 else 0}
        for number, config in enumerate(get_size_configs(dtypes))
    ]


def get_broadcast_configs(dtypes: Dtypes = "RealTypes") -> list[Config]:
    """Return the six sizes as `shape1`; `shape2` is stretched along the first or last axis."""
    dtype = dtype_names(dtypes)[0]
    return [
        {
            "shape1": shape,
            "shape2": (*shape[:-1], 1) if number % 2 else (1, *shape[1:]),
            "dtype": dtype,
        }
        for number, shape in enumerate(_SHAPES)
    ]


def get_arange_configs(dtypes: Dtypes = "RealTypes") -> list[Config]:
    """Return six ranges from zero, scaled down where the dtype cannot count to ten million."""
    dtype = dtype_names(dtypes)[0]
    stops = [math.prod(shape) for shape in _SHAPES]
    if (limit := _counts_up_to(dtype)) < stops[-1]:
        stops = [limit >> shift for shift in reversed(range(len(stops)))]
    return [{"start": 0, "stop": stop, "dtype": dtype} for stop in stops]


def get_linspace_configs(dtypes: Dtypes = "RealTypes") -> list[Config]:
    """Return the six sizes as numbers of points from 0 to 100."""
    dtype = dtype_names(dtypes)[0]
    return [{"start": 0, "stop": 100, "num": math.prod(shape), "dtype": dtype} for shape in _SHAPES]


def _draw_dtype(dtypes: Dtypes) -> str:
    return random.choice(dtype_names(dtypes))


def _draw_size(limit: int) -> int:
    """Draw evenly on a log scale, so that small sizes turn up as often as large ones."""
    return int(math.exp(random.uniform(1, math.log(limit))))


def _draw_shape() -> tuple[int, ...]:
    rank = random.randint(2, 6)
    return tuple(_draw_size(int(_MAX_RANDOM_SIZE ** (1 / rank))) for _ in range(rank))


def _counts_up_to(dtype: str) -> int:
    """Return the end of the unbroken run of integers that the dtype holds."""
    if np.issubdtype(dtype, np.inexact):
        return 2 << np.finfo(dtype).nmant
    return int(np.iinfo(dtype).max)
