"""The operators in plain float64 NumPy, written to be read rather than to be fast.

Each takes the arguments of its namesake in `opsmith.npx`, assumes that they are valid and
changes none of them.
"""

import functools
import math

import families
import numpy as np
from sorting import stable_order

CHANNELS_LAST = {1: "NWC", 2: "NHWC", 3: "NDHWC"}

# Overflow and NaN are results under test, not accidents.
quietly = np.errstate(all="ignore")


def __getattr__(name):
    if not name.startswith("_") and (found := families.collect(name)):
        return found[0]
    raise AttributeError(name)


def _wide(array):
    return np.asarray(array, np.float64)


def _per_axis(option, rank, default):
    return np.broadcast_to(default if option is None else option, rank)


def _window(tap, dilate, stride, counts):
    """Index the positions that one tap of a kernel meets, in the trailing axes."""
    steps = zip(np.multiply(tap, dilate), stride, counts, strict=True)
    return (..., *(slice(start, start + step * count, step) for start, step, count in steps))


@quietly
def log_softmax(data, axis=-1, length=None, temperature=None, use_length=False, dtype=None):
    shape = np.shape(data)
    axis = -1 if axis is None else axis
    x = np.moveaxis(np.atleast_1d(_wide(data)), axis, -1)
    x = x / (1.0 if temperature is None else temperature)
    keep = np.ones(x.shape, bool)
    if length is not None:
        keep = np.arange(x.shape[-1]) < np.reshape(length, (*x.shape[:-1], 1))
    x = np.where(keep, x, -np.inf)
    x = x - x.max(-1, keepdims=True, initial=-np.inf)
    y = np.where(keep, x - np.log(np.exp(x).sum(-1, keepdims=True)), -np.inf)
    return np.moveaxis(y, -1, axis).reshape(shape)


@quietly
def softmax(data, axis=-1, **options):
    return np.exp(log_softmax(data, axis, **options))


@quietly
def masked_log_softmax(data, mask, axis=-1, temperature=1.0, normalize=True):
    scores = np.where(mask, _wide(data) / temperature, -np.inf)
    return np.where(mask, log_softmax(scores, axis), -np.inf)


def masked_softmax(data, mask, axis=-1, **options):
    return np.exp(masked_log_softmax(data, mask, axis, **options))


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    "tanh": np.tanh,
    "softrelu": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "log_sigmoid": lambda x: -np.logaddexp(0, -x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "gelu": lambda x: leaky_relu(x, act_type="gelu"),
    "gelu_tanh": lambda x: leaky_relu(x, act_type="gelu_tanh"),
    "silu": lambda x: x * sigmoid(x),
    "relu6": lambda x: np.clip(x, 0, 6),
    "hard_sigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hard_swish": lambda x: x * (np.clip(x + 3, 0, 6) / 6),
}


@quietly
def activation(data, act_type="relu"):
    return ACTIVATIONS[act_type](_wide(data))


def relu(data):
    return activation(data, "relu")


def sigmoid(data):
    return activation(data, "sigmoid")


def erf(data):
    return np.vectorize(math.erf, "d")(_wide(data))


@quietly
def leaky_relu(
    data, gamma=None, act_type="leaky", slope=0.25, lower_bound=0.125, upper_bound=0.334
):
    x = _wide(data)
    if act_type in ("gelu", "gelu_erf"):
        return x * (np.vectorize(math.erfc, "d")(-x / math.sqrt(2)) / 2)
    if act_type == "gelu_tanh":
        return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))
    if act_type == "selu":
        return 1.0507009873554805 * leaky_relu(x, act_type="elu", slope=1.6732632423543772)
    if act_type == "prelu":
        slope = along_channels(gamma, x.ndim, 1) if x.ndim else np.reshape(gamma, ())
    if act_type == "rrelu":
        slope = (lower_bound + upper_bound) / 2
    return np.where(x > 0, x, slope * (np.expm1(x) if act_type == "elu" else x))


@quietly
def batch_statistics(x, axis=1):
    """Return each channel's mean and biased variance."""
    x = np.moveaxis(_wide(x), axis, 0)
    x = np.ascontiguousarray(x).reshape(len(x), -1)  # NumPy sums pairwise only along memory.
    return x.mean(1), x.var(1)


def along_channels(parameter, ndim, axis):
    """Shape a `(C,)` parameter to broadcast against the data; leave other shapes alone."""
    parameter = _wide(parameter)
    if parameter.ndim != 1:
        return parameter
    return parameter.reshape([-1 if i == axis % ndim else 1 for i in range(ndim)])


@quietly
def batch_norm(
    x,
    gamma,
    beta,
    running_mean,
    running_var,
    eps=1e-3,
    momentum=0.9,
    fix_gamma=False,
    use_global_stats=False,
    output_mean_var=False,
    axis=1,
    training=False,
):
    x, mean, var = _wide(x), _wide(running_mean), _wide(running_var)
    if training and not use_global_stats:
        mean, var = batch_statistics(x, axis)
    inverse = 1 / np.sqrt(var + eps)
    g, b, m, i = (along_channels(p, x.ndim, axis) for p in (gamma, beta, mean, inverse))
    y = (x - m) * i * (1 if fix_gamma else g) + b
    return (y, mean, inverse) if output_mean_var else y


@quietly
def _standardize(rows, eps):
    """Return the values, the mean and the deviation, along the last axis."""
    rows = np.ascontiguousarray(rows)
    mean = rows.sum(-1, keepdims=True) / rows.shape[-1]
    deviation = np.sqrt(((rows - mean) ** 2).sum(-1, keepdims=True) / rows.shape[-1] + eps)
    return (rows - mean) / deviation, mean, deviation


@quietly
def layer_norm(data, gamma, beta, axis=-1, eps=1e-5, output_mean_var=False):
    standard, *statistics = _standardize(np.moveaxis(_wide(data), axis, -1), eps)
    results = [np.moveaxis(r, -1, axis) for r in (standard * gamma + beta, *statistics)]
    return tuple(results) if output_mean_var else results[0]


@quietly
def group_norm(data, gamma, beta, num_groups=1, eps=1e-3, output_mean_var=False):
    x = _wide(data)
    rows = x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
    standard, mean, deviation = _standardize(rows, eps)
    gamma, beta = (along_channels(p, x.ndim, 1) for p in (gamma, beta))
    y = standard.reshape(x.shape) * gamma + beta
    return (y, mean[..., 0], deviation[..., 0]) if output_mean_var else y


@quietly
def rms_norm(data, gamma, axis=-1, eps=1e-6):
    rows = np.ascontiguousarray(np.moveaxis(_wide(data), axis, -1))
    root = np.sqrt((rows**2).sum(-1, keepdims=True) / rows.shape[-1] + eps)
    return np.moveaxis(rows / root * gamma, -1, axis)


def rope_pairs(width, interleaved):
    """Return the indices of each pair's first element, and of its second."""
    indices = np.arange(width)
    return indices.reshape(-1, 2).T if interleaved else indices.reshape(2, -1)


@quietly
def rope(data, positions, base=10000.0, interleaved=False):
    x = _wide(data)
    first, second = rope_pairs(x.shape[-1], interleaved)
    angles = _wide(positions)[..., None] * base ** (-np.arange(len(first)) / len(first))
    y = np.empty(x.shape)
    y[..., first] = x[..., first] * np.cos(angles) - x[..., second] * np.sin(angles)
    y[..., second] = x[..., first] * np.sin(angles) + x[..., second] * np.cos(angles)
    return y


def _fused(layer):
    @quietly
    @functools.wraps(layer)
    def fused(*args, activation=None, residual=None, **options):
        sums = layer(*args, **options)
        sums = sums if residual is None else sums + _wide(residual)
        return sums if activation is None else ACTIVATIONS[activation](sums)

    return fused


@_fused
def fully_connected(x, weight, bias=None, num_hidden=None, no_bias=None, flatten=True):
    x = _wide(x)
    if flatten:
        x = x.reshape(len(x), math.prod(x.shape[1:]))
    return x @ _wide(weight).T + (0 if bias is None or no_bias else _wide(bias))


@quietly
def batch_dot(a, b, transpose_a=False, transpose_b=False):
    a, b = _wide(a), _wide(b)
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


def dropout(data):
    """Outside training."""
    return _wide(data)


def pick(data, index, axis=-1, mode="clip", keepdims=False):
    """Keep the data's dtype, since nothing is computed."""
    data = np.asarray(data)
    size = data.shape[axis]
    # Python's integers hold any index exactly.
    positions = [int(i) for i in np.ravel(index)]
    positions = [i % size if mode == "wrap" else min(max(i, 0), size - 1) for i in positions]
    shape = list(data.shape)
    shape[axis] = 1
    picked = np.take_along_axis(data, np.array(positions, np.int64).reshape(shape), axis)
    return picked if keepdims or data.ndim == 1 else picked.squeeze(axis)


def one_hot(data, depth, on_value=1.0, off_value=0.0, dtype="float32"):
    is_on = np.trunc(_wide(data))[..., None] == np.arange(depth)
    return np.where(is_on, on_value, off_value).astype(dtype)


def embedding(data, weight, input_dim=None, output_dim=None, dtype=None, mode="clip"):
    return np.take(weight, np.asarray(data).astype(np.int64), axis=0, mode=mode)


def _channels_first(array, layout):
    return np.moveaxis(_wide(array), -1, 1) if layout in CHANNELS_LAST.values() else _wide(array)


def _finish(y, bias, layout):
    if bias is not None:
        y = y + along_channels(bias, y.ndim, 1)
    return np.moveaxis(y, 1, -1) if layout in CHANNELS_LAST.values() else y


@_fused
def convolution(
    data,
    weight,
    bias=None,
    kernel=None,
    stride=None,
    dilate=None,
    pad=None,
    num_filter=None,
    num_group=1,
    no_bias=None,
    layout=None,
):
    x, w = _channels_first(data, layout), _channels_first(weight, layout)
    rank, batch, (filters, depth) = x.ndim - 2, len(x), w.shape[:2]
    stride, dilate = _per_axis(stride, rank, 1), _per_axis(dilate, rank, 1)
    x = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in _per_axis(pad, rank, 0))])
    span = dilate * (np.array(w.shape[2:]) - 1) + 1
    sizes = (x.shape[2:] - span) // stride + 1

    y = np.zeros((batch, num_group, filters // num_group, sizes.prod()))
    for tap in np.ndindex(w.shape[2:]):
        patch = x[_window(tap, dilate, stride, sizes)]
        matrix = w[..., *tap].reshape(num_group, filters // num_group, depth).copy()
        y += matrix @ patch.reshape(batch, num_group, depth, sizes.prod())
    return _finish(y.reshape(batch, filters, *sizes), None if no_bias else bias, layout)


@_fused
def deconvolution(
    data,
    weight,
    bias=None,
    kernel=None,
    stride=None,
    dilate=None,
    pad=None,
    adj=None,
    target_shape=None,
    num_filter=None,
    num_group=1,
    no_bias=None,
    layout=None,
):
    x, w = _channels_first(data, layout), _channels_first(weight, layout)
    rank, batch, sizes = x.ndim - 2, len(x), np.array(x.shape[2:])
    depth, filters = len(w) // num_group, w.shape[1] * num_group
    stride, dilate = _per_axis(stride, rank, 1), _per_axis(dilate, rank, 1)
    pad, adj = _per_axis(pad, rank, 0), _per_axis(adj, rank, 0)
    full = stride * (sizes - 1) + dilate * (np.array(w.shape[2:]) - 1) + 1
    if target_shape is not None and np.any(target_shape):
        excess = full - target_shape
        pad, adj = (excess + 1) // 2, excess % 2

    y = np.zeros((batch, filters, *(full + adj)))
    x = x.reshape(batch, num_group, depth, sizes.prod())
    for tap in np.ndindex(w.shape[2:]):
        matrix = w[..., *tap].reshape(num_group, depth, w.shape[1]).swapaxes(1, 2).copy()
        y[_window(tap, dilate, stride, sizes)] += (matrix @ x).reshape(batch, filters, *sizes)
    y = y[..., *map(slice, pad, full + adj - pad)]
    return _finish(y, None if no_bias else bias, layout)


@quietly
def pooling(
    data,
    kernel=None,
    stride=None,
    pad=None,
    pool_type="max",
    pooling_convention="valid",
    global_pool=False,
    p_value=None,
    count_include_pad=None,
    layout=None,
):
    x = _channels_first(data, layout)
    rank, sizes = x.ndim - 2, np.array(x.shape[2:])
    if global_pool:
        kernel, stride, pad, pooling_convention = sizes, 1, 0, "valid"
    kernel, stride = _per_axis(kernel, rank, None), _per_axis(stride, rank, 1)
    pad = _per_axis(pad, rank, 0)
    slack = sizes + 2 * pad - kernel
    counts = {
        "valid": slack // stride + 1,
        "full": -(-slack // stride) + 1,
        "ceil": -(-slack // stride) + (-(-slack // stride) * stride < sizes + pad),
        "same": -(-sizes // stride),
    }[pooling_convention]
    overhang = np.maximum((counts - 1) * stride - slack, 0)

    def reduce(ufunc, values, in_padding, beyond_padding):
        leading = [(0, 0)] * (values.ndim - rank)
        values = np.pad(values, leading + [(p, p) for p in pad], constant_values=in_padding)
        values = np.pad(
            values, leading + [(0, o) for o in overhang], constant_values=beyond_padding
        )
        axes = tuple(range(-rank, 0))
        windows = np.lib.stride_tricks.sliding_window_view(values, tuple(kernel), axes)
        starts = _window([0] * rank, 1, stride, counts)
        return ufunc.reduce(windows[*starts, *[slice(None)] * rank], axes)

    if pool_type == "max":
        given = np.asarray(data).dtype
        lowest = np.finfo(given if given.kind == "f" else np.float64).min
        meets_data = reduce(np.add, np.ones(sizes), 0, 0) > 0
        y = np.where(meets_data, reduce(np.maximum, x, -np.inf, -np.inf), lowest)
    elif pool_type == "avg":
        divisor = reduce(np.add, np.ones(sizes), 0 if count_include_pad is False else 1, 0)
        y = reduce(np.add, x, 0, 0) / np.maximum(divisor, 1)
    else:
        power = p_value if pool_type == "lp" else 1
        y = {1: np.positive, 2: np.sqrt, 3: np.cbrt}[power](reduce(np.add, x**power, 0, 0))
    return _finish(y, None, layout)


def _for_each_query_head(array, query):
    array = _wide(array)
    if array.ndim == 2 or array.shape[-3] == 0:
        return array
    return np.repeat(array, np.shape(query)[-3] // array.shape[-3], -3)


@quietly
def attention_weights(query, key, mask=None, *, causal=False, scale=None):
    """Return the softmax of the scores, and where a key is seen."""
    query, key = _wide(query), _for_each_query_head(key, query)
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    scores = np.einsum("...qd,...kd->...qk", query, key) * scale
    queries, keys = scores.shape[-2:]
    seen = np.tri(queries, keys, keys - queries if causal else keys, bool)
    if mask is not None and np.asarray(mask).dtype == bool:
        seen = seen & mask
    elif mask is not None:
        scores, seen = scores + _wide(mask), seen & (_wide(mask) != -np.inf)
    seen = seen & (scores != -np.inf)
    return masked_softmax(scores, seen), seen


@quietly
def attention(query, key, value, mask=None, **options):
    weights, seen = attention_weights(query, key, mask, **options)
    value = _for_each_query_head(value, query)
    if np.isfinite(value).all():
        return weights @ value
    return np.sum(weights[..., None] * value[..., None, :, :], -2, where=seen[..., None])


def argsort(data, axis=-1, is_ascend=True, dtype="int64"):
    return stable_order(data, axis, is_ascend).astype(dtype)


def sort(data, axis=-1, is_ascend=True):
    return np.take_along_axis(np.asarray(data), stable_order(data, axis, is_ascend), axis)


def topk(data, axis=-1, k=1, ret_typ="indices", is_ascend=False, dtype="int64"):
    data = np.asarray(data)
    best = stable_order(data, axis, is_ascend).take(np.arange(k), axis)
    mask = np.zeros_like(data)
    np.put_along_axis(mask, best, 1, axis)
    values, indices = np.take_along_axis(data, best, axis), best.astype(dtype)
    return {"indices": indices, "value": values, "both": (values, indices), "mask": mask}[ret_typ]
