"""Operators that move elements: their references, and calls of them."""

import builtins
import math

import numpy as np

VIEWS = ("batch_flatten", "reshape", "reshape_like", "stop_gradient")
_SEQUENCES = ("sequence_last", "sequence_mask", "sequence_reverse")
_UPDATES = ("index_add", "index_update")
_OF_SHAPES = ("arange_like", "broadcast_like", "slice", "slice_like")
SELECTING = (*VIEWS, *_SEQUENCES, *_OF_SHAPES, "gather_nd", "pad", "slice_channel")
NEEDS_FIRST_SIZE = (*_SEQUENCES, *_OF_SHAPES, "reshape", "reshape_like", "shape_array")
NEEDS_FIRST_SIZE += ("gather_nd", *_UPDATES)


def _dtype_of_update(dtypes):
    floats = [dtype for dtype in dtypes if dtype.kind == "f"]
    return np.result_type(*floats) if floats else dtypes[0]


def _sum_allowance(want, args, options):
    return 8 * index_add(*(np.abs(np.asarray(arg, np.float64)) for arg in args), **options)


RESULT_DTYPES = {
    "index_add": lambda dtypes: _dtype_of_update(dtypes[::2]),
    "index_update": lambda dtypes: _dtype_of_update(dtypes[::2]),
    "shape_array": lambda dtypes: np.dtype(np.int64),
}
TOLERANCES = {"index_add": _sum_allowance}


def reshape(a, newshape, reverse=False):
    direction = -1 if reverse else 1
    old, sizes, codes = iter(np.shape(a)[::direction]), [], iter(newshape[::direction])
    for code in codes:
        if code == -4:
            sizes += old
            continue
        size = next(old, None)
        if code == -6:
            sizes += np.empty(size, bool).reshape(next(codes), next(codes)).shape
        elif code != -3:
            sizes.append(size if code == -2 else size * next(old) if code == -5 else code)
    return np.reshape(a, sizes[::direction])


def reshape_like(lhs, rhs, lhs_begin=None, lhs_end=None, rhs_begin=None, rhs_end=None):
    shape = list(np.shape(lhs))
    shape[lhs_begin:lhs_end] = np.shape(rhs)[rhs_begin:rhs_end]
    return np.reshape(lhs, shape)


def batch_flatten(data):
    return np.reshape(data, (len(data), -1))


def stop_gradient(data):
    return np.asarray(data)


def cast(data, dtype):
    return np.asarray(data).astype(dtype)


def shape_array(data):
    return np.array(np.shape(data), np.int64)


def arange_like(data, start=0.0, step=1.0, repeat=1, axis=None):
    shape = np.shape(data) if axis is None else (np.shape(data)[axis],)
    return np.reshape([start + step * (i // repeat) for i in range(math.prod(shape))], shape)


def broadcast_like(lhs, rhs, lhs_axes=None, rhs_axes=None):
    if lhs_axes is None:
        return np.broadcast_to(lhs, np.shape(rhs))
    for axis, source in zip(lhs_axes, rhs_axes, strict=True):
        lhs = np.repeat(lhs, np.shape(rhs)[source] // np.shape(lhs)[axis], axis)
    return lhs


def slice(data, begin, end, step=None):
    return np.asarray(data)[tuple(map(builtins.slice, begin, end, step or [None] * len(end)))]


def slice_like(data, shape_like, axes=None):
    for axis in axes or range(np.ndim(data)):
        data = np.take(data, range(np.shape(shape_like)[axis]), axis)
    return data


def slice_channel(data, num_outputs, axis=1, squeeze_axis=False):
    pieces = np.split(np.asarray(data), num_outputs, axis)
    pieces = [piece.squeeze(axis) if squeeze_axis else piece for piece in pieces]
    return tuple(pieces) if num_outputs > 1 else pieces[0]


def pad(data, mode, pad_width, constant_value=0):
    value = {"constant_values": constant_value} if mode == "constant" else {}
    return np.pad(data, np.reshape(pad_width, (-1, 2)), mode, **value)


def _each_sequence(data, lengths, axis, change):
    """Stack `change(sequence, length)` along a first axis."""
    sequences = np.moveaxis(np.array(data), 1 - axis, 0)
    lengths = [sequences.shape[1]] * len(sequences) if lengths is None else map(int, lengths)
    return np.stack([change(*pair) for pair in zip(sequences, lengths, strict=True)])


def sequence_mask(data, sequence_length=None, use_sequence_length=False, value=0, axis=0):
    def mask(steps, length):
        return np.concatenate([steps[:length], np.full_like(steps[length:], value)])

    return np.moveaxis(_each_sequence(data, sequence_length, axis, mask), 0, 1 - axis)


def sequence_last(data, sequence_length=None, use_sequence_length=False, axis=0):
    return _each_sequence(data, sequence_length, axis, lambda steps, length: steps[length - 1])


def sequence_reverse(data, sequence_length=None, use_sequence_length=False, axis=0):
    def reverse(steps, length):
        return np.concatenate([steps[:length][::-1], steps[length:]])

    return np.moveaxis(_each_sequence(data, sequence_length, axis, reverse), 0, 1 - axis)


def gather_nd(data, indices):
    return np.asarray(data)[tuple(np.asarray(indices, np.int64))]


def _updated(a, ind, val, combine):
    a, val, positions = np.asarray(a), np.asarray(val), np.atleast_2d(ind).astype(np.int64).T
    result = a.astype(np.float64 if "f" in (a.dtype.kind, val.dtype.kind) else a.dtype)
    rows = np.broadcast_to(val, (len(positions), *a.shape[positions.shape[1] :]))
    for position, row in zip(map(tuple, positions), rows, strict=True):
        result[position] = combine(result[position], row)
    return result


def index_add(a, ind, val):
    return _updated(a, ind, val, np.add)


def index_update(a, ind, val):
    return _updated(a, ind, val, lambda old, new: new)


def _calls(x, rng):
    """The calls that have gradients. Operands that lend only a shape hold integers."""
    batch, channels, height, width = x.shape
    data, lengths = {"data": x}, rng.integers(1, channels, batch, endpoint=True)
    sequences = {"sequence_length": lengths, "use_sequence_length": True, "axis": 1}
    places = rng.integers(0, [[[batch]], [[channels]]], (2, 3, 2))
    like = np.zeros((2, channels - 1, height, width), "int8")
    return [
        ("reshape", {"a": x}, {"newshape": (-5, -2, -6, 1, -1)}),
        ("reshape_like", {"lhs": x, "rhs": np.zeros((width, batch, channels, height), "i1")}, {}),
        (
            "broadcast_like",
            {"lhs": x[:1, :, :1].copy(), "rhs": like[:, :1].repeat(channels, 1)},
            {},
        ),
        ("slice", data, {"begin": (None, -1, 1), "end": (None, 0, 99), "step": (-1, -2, None)}),
        ("slice_like", {**data, "shape_like": like}, {"axes": (1,)}),
        ("slice_channel", data, {"num_outputs": 1}),
        ("batch_flatten", data, {}),
        ("pad", data, {"mode": "reflect", "pad_width": (0, 0, 1, 0, 0, 0, 1, 1)}),
        ("gather_nd", data, {"indices": places}),
        *((name, data, sequences) for name in _SEQUENCES),
    ]


def _draw_positions(rng, shape):
    return rng.integers(0, np.reshape(shape[:2], (2, 1)), (2, 5))


def samples(*shape):
    rng = np.random.default_rng(shape)
    x = rng.standard_normal(shape, "float32")
    # Every dtype that the tests give `a` holds these values.
    update = {"ind": _draw_positions(rng, shape), "val": rng.integers(0, 2, (5, 1, shape[-1]))}
    return [
        *_calls(x, rng),
        *((name, {"a": x}, update) for name in _UPDATES),
        ("arange_like", {"data": x}, {"repeat": (x.size + 1) // 2}),
        ("cast", {"data": x}, {"dtype": "float32"}),
        ("shape_array", {"data": x}, {}),
    ]


def differentiable(x, draw, rng):
    update = {"a": x, "ind": _draw_positions(rng, x.shape), "val": draw(5, 1, x.shape[-1])}
    return [
        *_calls(x, rng),
        *((name, update, {}) for name in _UPDATES),
        ("cast", {"data": x}, {"dtype": float}),
    ]


_X = np.linspace(-2, 2, 240, dtype="float32").reshape(2, 4, 5, 6)
SUBJECTS = [
    ("broadcast_like", {"lhs": _X[:1].copy(), "rhs": _X, "lhs_axes": (0,), "rhs_axes": (-1,)}),
    ("cast", {"data": _X, "dtype": "float16"}),
    ("index_add", {"a": _X, "ind": np.array([[1, 0, 1]]), "val": _X[0]}),
    ("slice_channel", {"data": _X, "num_outputs": 2}),
]
