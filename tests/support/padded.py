"""Uneven padding, and what else the tests that pad PyTorch's input by hand share."""

import numpy as np
import reference
from helpers import channels_last
from hypothesis import strategies as st
from methods import METHODS, forcing


def pads(rank, most=4):
    end = st.just(0) | st.integers(0, most)
    pairs = st.tuples(*[st.tuples(end, end)] * rank)
    return st.one_of(pairs, pairs, st.sampled_from(["same", "same_lower"]))


def as_pairs(pad, sizes, spans, stride):
    """Return `pad` as an array of shape (axes, 2), by ONNX's rule for `auto_pad`."""
    if not isinstance(pad, str):
        return np.array(pad)
    windows = np.ceil(np.divide(sizes, stride)).astype(int)
    total = np.maximum((windows - 1) * stride + spans - sizes, 0)
    return halves(total, pad)


def halves(total, pad):
    ends = [total // 2, total - total // 2]
    return np.stack(ends if pad == "same" else ends[::-1], axis=1)


def spans_of(kernel, dilate):
    return np.multiply(dilate, np.subtract(kernel, 1)) + 1


def with_padding(torch, tensor, pairs, value=0):
    """Negative pairs crop."""
    return torch.nn.functional.pad(tensor, np.ravel(pairs[::-1]).tolist(), value=value)


def layouts(rank):
    """Return for each layout its name, and what makes an array of a channels-first one."""
    return [(None, np.asarray), (reference.CHANNELS_LAST[rank], channels_last)]


def by_each_method(choice, compute):
    """Return `compute()` by each method that is able to."""
    results = {}
    for method in METHODS[choice]:
        with forcing(choice, method):
            try:
                results[method] = compute()
            except ValueError as error:
                if f"forced method '{method}' cannot compute" not in str(error):
                    raise
    return results
