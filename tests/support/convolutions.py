"""Operands for convolution and deconvolution, shared by their tests."""

import reference
from helpers import channels_last, check, normal
from hypothesis import strategies as st

from opsmith import npx


def operands(op, shape, filters, kernel, num_group=1, dtype="float32"):
    """Return channels-first data of `shape`, and a weight and a bias to go with it."""
    channels = shape[1]
    major, minor = (filters, channels) if op is npx.convolution else (channels, filters)
    weight = normal(major, minor // num_group, *kernel, dtype=dtype, seed=1)
    return normal(*shape, dtype=dtype), weight, normal(filters, dtype=dtype, seed=2)


def check_layouts(op, x, weight, *bias, **options):
    """Check channels-first operands, then the same ones stored channels last."""
    check(op, x, weight, *bias, **options)
    layout = reference.CHANNELS_LAST[x.ndim - 2]
    check(op, channels_last(x), channels_last(weight), *bias, layout=layout, **options)


def check_shape(op, shape, filters, kernel, dtype="float32", **options):
    args = operands(op, shape, filters, kernel, options.get("num_group", 1), dtype)
    check_layouts(op, *args, **options)


@st.composite
def geometries(draw, op):
    """Draw valid arguments for `check_shape`, with options that differ from axis to axis."""
    rank = draw(st.integers(1, 3))

    def per_axis(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    kernel, stride, dilate = per_axis(1, 5 - rank), per_axis(1, 3), per_axis(1, 2)
    pad, room = per_axis(0, 3), per_axis(0, {1: 70, 2: 18, 3: 5}[rank])
    spans = [d * (k - 1) + 1 for k, d in zip(kernel, dilate, strict=True)]
    groups = draw(st.sampled_from([1, 1, 2, 3, 9]))
    channels, filters = (groups * draw(st.sampled_from([1, 2, 3, 9])) for _ in range(2))
    options = {"stride": stride, "dilate": dilate, "pad": pad, "num_group": groups}

    axes = zip(spans, stride, pad, strict=True)
    if op is npx.convolution:
        smallest = [max(1, span - 2 * p) for span, _, p in axes]
    else:
        smallest = [max(1, (2 * p - span) // s + 2) for span, s, p in axes]
        options["adj"] = tuple(draw(st.integers(0, n - 1)) for n in map(max, stride, dilate))
    shape = (draw(st.integers(1, 2)), channels, *map(sum, zip(smallest, room, strict=True)))
    return {"shape": shape, "filters": filters, "kernel": kernel, **options}
