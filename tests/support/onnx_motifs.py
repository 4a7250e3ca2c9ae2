"""What random graphs are made of. Each motif takes a builder and a tensor, and returns a tensor."""

import numpy as np
from onnx import TensorProto
from onnx_random_graphs import END, FEEDS, Tensor


def operand(g, x):
    """Return something that broadcasts with `x`, in ways that may differ from feed to feed."""
    if g.maybe(0.35):
        return g.pick(*[y for y in g.floats if y.rank == x.rank] or [x])
    first = g.pick(0, 0, *range(x.rank + 1))
    if g.maybe(0.4):
        fixed = [len({a.shape[axis] for a in x.arrays}) == 1 for axis in range(x.rank)]
        shape = [x.size(axis) if fixed[axis] and g.maybe(0.7) else 1 for axis in range(x.rank)]
        return g.weight(*[1] * g.maybe(0.05), *shape[first:])
    share = g.pick(0, 0, 0.3)
    shapes = [[1 if g.maybe(share) else size for size in a.shape[first:]] for a in x.arrays]
    if g.maybe(0.15):
        shapes = [[2 if size == 1 else size for size in a.shape] for a in x.arrays]
    return g.input(shapes)


def arithmetic(g, x):
    y = operand(g, x) if g.maybe(0.7) else g.pick(0.0, 1.0, -0.5, 2.0)
    op = getattr(g, g.pick("Add", "Add", "Add", "Mul", "Mul", "Sub", "Max"))
    return op(x, y) if g.maybe() else op(y, x)


def activation(g, x):
    return g.pick(
        g.Relu,
        g.Tanh,
        g.Gelu,
        g.HardSwish,
        lambda x: g.Clip(x, 0.0, g.pick(6.0, 1.0)),
        lambda x: g.LeakyRelu(x, alpha=0.1),
        lambda x: g.Mul(x, g.Sigmoid(x)),
        lambda x: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5),
        lambda x: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0),
    )(x)


def epilogue(g, x):
    for motif in (arithmetic, arithmetic, activation, arithmetic):
        x = motif(g, x) if g.maybe(0.4) else x
    return x


def batch_norm(g, x):
    vectors = [g.weight(x.size(1)) for _ in range(3)]
    return g.BatchNormalization(x, *vectors, g.weight(x.size(1), shift=2.0))


def _window(g, count):
    kernel, strides = [g.pick(1, 3, 3, 2)] * count, [g.pick(1, 1, 2)] * count
    if g.maybe(0.15):
        return kernel, {"strides": strides, "auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    return kernel, {"strides": strides, "pads": [g.pick(0, *[kernel[0] // 2] * 3)] * 2 * count}


def convolution(g, x):
    channels, count = x.size(1), x.rank - 2
    if count not in (1, 2) or not channels:
        raise ValueError
    group, (kernel, window) = g.pick(1, 1, channels), _window(g, count)
    filters = g.pick(channels, group * 2, group * 8)
    x = g.pick(x, x, x, None) or g.Pad(x, [0, 0, *[g.pick(0, 1)] * count] * 2, g.pick(None, 0.5))
    x = arithmetic(g, x) if g.maybe(0.15) else x
    bias, scale = g.weight(filters) if g.maybe() else None, (channels / group * 3) ** -0.5
    if g.maybe(0.2):
        weight = g.weight(channels, filters // group, *kernel, scale=scale)
        y = g.ConvTranspose(x, weight, bias, group=group, **window)
    else:
        weight = g.weight(filters, channels // group, *kernel, scale=scale)
        y = g.Conv(x, weight, bias, group=group, **window)
    return epilogue(g, batch_norm(g, y) if g.maybe(0.4) else y)


def pooling(g, x):
    if x.rank not in (3, 4) or not all(array.size for array in x.arrays):
        raise ValueError
    if g.maybe(0.3):
        return g.Mul(x, g.Sigmoid(g.GlobalAveragePool(x)))
    if g.maybe(0.3):
        return g.Resize(x, None, np.array([1, 1, *[g.pick(2, 1.5)] * (x.rank - 2)], "f"))
    kernel, window = _window(g, x.rank - 2)
    pool = g.pick(g.MaxPool, g.AveragePool)
    return pool(x, kernel_shape=kernel, ceil_mode=g.pick(0, 1), **window)


def size_of(g, x, axis):
    """As a vector of one element."""
    axis %= x.rank
    return g.pick(
        lambda: g.Unsqueeze(g.Gather(g.Shape(x), axis), [0]),
        lambda: g.Slice(g.Shape(x), [axis], [axis + 1]),
        lambda: g.Shape(x, start=axis, end=axis + 1),
    )()


def linear(g, x, outputs):
    depth = x.size(-1)
    y = g.MatMul(x, g.weight(depth, outputs, scale=depth**-0.5))
    return g.Add(g.weight(outputs), y) if g.maybe() else y


def dense(g, x):
    depth = x.size(-1)
    outputs = g.pick(depth, depth, 4, 16)
    if g.maybe(0.2):
        return g.Mul(activation(g, linear(g, x, outputs)), linear(g, x, outputs))
    if g.maybe():
        return epilogue(g, linear(g, x, outputs))
    weight, rows = g.weight(outputs, depth, scale=depth**-0.5), g.Reshape(x, [-1, depth])
    y = g.Gemm(rows, weight, g.weight(outputs), transB=1, alpha=g.pick(1.0, 0.5))
    sizes = [size_of(g, x, axis) for axis in range(x.rank - 1)]
    y = g.Reshape(y, g.Concat(*sizes, [outputs], axis=0))
    if any(a.shape[:-1] != b.shape[:-1] for a, b in zip(x.arrays, y.arrays, strict=True)):
        raise ValueError  # With two empty axes, Reshape copies a size. The fused layer does not.
    return epilogue(g, y)


def norm(g, x):
    axis, width = g.pick(-1, -1, -1, 1), x.size(-1)
    if g.maybe(0.25):
        return g.LayerNormalization(x, g.weight(width), g.weight(width), epsilon=0.01)
    centred = g.Sub(x, g.ReduceMean(x, [axis])) if g.maybe(0.7) else x
    root = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [axis]), 0.01))
    y = g.Div(centred, root) if g.maybe() else g.Mul(centred, g.Reciprocal(root))
    return epilogue(g, g.Mul(y, g.weight(width)) if g.maybe(0.8) else y)


def attention(g, x):
    heads, width = g.pick(1, 2, 4), g.pick(2, 4, 8)
    if x.rank != 3:
        raise ValueError
    leading = [size_of(g, x, 0), size_of(g, x, 1)]
    target = g.Concat(*leading, [g.pick(heads, -1)], [width], axis=0)
    q, k, v = (g.Reshape(linear(g, x, heads * width), target) for _ in range(3))
    q, k, v = (g.Transpose(each, perm=[0, 2, 1, 3]) for each in (q, k, v))
    if g.maybe(0.3):
        shapes = [(len(a), heads, g.pick(0, 1, 3), width) for a in x.arrays]
        k, v = (g.Concat(g.input(shapes), each, axis=2) for each in (k, v))
    scores = g.pick(g.Div, g.Mul)(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), g.pick(2.0, 0.5))
    if g.maybe(0.4):
        scores = g.Add(scores, operand(g, scores))
    elif g.maybe():
        rows, columns = (g.Range(0, g.Gather(g.Shape(each), 2), 1) for each in (q, k))
        allowed = g.LessOrEqual(columns, g.Unsqueeze(rows, [1]))
        lowest = g.pick(-1e4, -np.inf, -3.0)
        is_added = g.maybe()
        mask = g.Where(allowed, 0.0 if is_added else scores, lowest)
        scores = g.Add(scores, mask) if is_added else mask
    mixed = g.Transpose(g.MatMul(g.Softmax(scores, axis=g.pick(-1, 3, 3, 2)), v), perm=[0, 2, 1, 3])
    return g.Reshape(mixed, g.Concat(*leading, [g.pick(heads * width, -1)], axis=0))


def rotary(g, x):
    half = x.size(-1) // 2
    first, second = g.Slice(x, [0], [half], [-1]), g.Slice(x, [half], [END], [-1])
    turned = g.Concat(g.Neg(second), first, axis=-1)
    return g.Add(g.Mul(x, operand(g, x)), g.Mul(turned, operand(g, x)))


def reshape(g, x):
    """Sizes are shuffled, merged, left to be inferred, or taken from another tensor."""
    sizes = [size_of(g, x if g.maybe(0.9) else g.pick(*g.floats), n) for n in range(x.rank)]
    place = g.random.randrange(len(sizes))
    if g.maybe(0.3):
        # A size that turns out to be 0 stands for the data's own.
        like = g.input([[g.pick(0, array.shape[place])] for array in x.arrays])
        sizes[place] = g.Shape(like)
    if g.maybe(0.3):
        sizes[place : place + 2] = [g.Mul(sizes[place], sizes[place + 1])]
    elif g.maybe(0.3):
        sizes[place : place + 1] = [g.Div(sizes[place], 2), [2]]
    if g.maybe(0.3):
        g.random.shuffle(sizes)
    sizes = [g.pick([-1], [0]) if g.maybe(0.2) else size for size in sizes]
    return g.Reshape(x, g.Concat(*sizes, axis=0), allowzero=g.pick(0, 0, 1))


def views(g, x):
    for _ in range(g.pick(1, 2, 3)):
        axis = g.random.randrange(-x.rank, x.rank)
        x = g.pick(
            lambda x, axis: g.Transpose(x, perm=g.random.sample(range(x.rank), x.rank)),
            lambda x, axis: g.Transpose(x),
            lambda x, axis: g.Unsqueeze(x, [axis]),
            lambda x, axis: g.Squeeze(x, g.pick([axis], None)),
            lambda x, axis: g.Flatten(x, axis=axis),
            lambda x, axis: reshape(g, x),
            lambda x, axis: reshape(g, x),
            lambda x, axis: g.Dropout(g.Cast(g.Identity(x), to=TensorProto.FLOAT)),
        )(x, axis)
    return x


def bound(g, x):
    """Return a small integer that is computed from sizes, as a vector."""
    size = size_of(g, g.pick(x, x, *g.floats[:1]), g.pick(0, 1, -1))
    if g.maybe(0.3):
        return size
    other = g.pick([1], [2], [-1], [3], None) or size_of(g, x, g.pick(0, 1))
    if g.maybe(0.3):
        compare = g.pick(g.Equal, g.Less, g.Greater, g.LessOrEqual, g.GreaterOrEqual)
        return g.Where(compare(g.Sub(size, g.pick(0, 1, 2)), other), size, [1])
    size = g.Sub(size, 2) if g.maybe(0.3) else size
    return g.pick(g.Add, g.Sub, g.Mul, g.Div, g.Mod, g.Min, g.Max)(size, other)


def resizing(g, x):
    axis = g.random.randrange(-x.rank, x.rank)

    def some(*choices):
        return bound(g, x) if g.maybe(0.4) else [g.pick(*choices)]

    return g.pick(
        lambda: g.Slice(x, some(0, 0, 1, -1), some(END, END, -1, -END), [axis], some(1, 1, -1, 2)),
        lambda: g.Pad(x, g.Concat(some(0, 1, -1), some(0, 1), axis=0), None, [axis]),
        lambda: g.Concat(x, g.pick(x, *g.floats), axis=axis),
        lambda: g.pick(*g.Split(x, axis=axis, num_outputs=2, outputs=2)),
        lambda: g.Expand(x, g.Shape(operand(g, x))),
        lambda: g.Expand(g.Unsqueeze(x, [-1]), some(1, 2)),
        lambda: g.ReduceSum(x, [axis], keepdims=g.pick(0, 1)),
        lambda: g.Gather(x, g.Range(0, g.Squeeze(bound(g, x)), g.pick(1, 1, 2)), axis=axis),
    )()


def from_shapes(g, x):
    """The last choice has a shape that depends on the data."""
    fill = np.array([g.pick(0, 1, 2)], "f")
    return g.pick(
        lambda: g.pick(g.Add, g.Mul)(x, g.ConstantOfShape(g.Shape(operand(g, x)), value=fill)),
        lambda: g.Add(x, g.Cast(bound(g, x), to=TensorProto.FLOAT)),
        lambda: g.Where(np.array([g.maybe()]), x, operand(g, x)),
        lambda: g.Gather(x, g.Squeeze(g.NonZero(g.Relu(_per_row(g, x))), [0])),
    )()


def _per_row(g, x):
    return g.input([array.shape[:1] for array in x.arrays])


def branch(g, x):
    condition = g.pick(g.Equal, g.Greater)(bound(g, x), g.pick(0, 1, 2))
    (a, first), (b, second) = (g.subgraph(g.pick(*MOTIFS), x) for _ in range(2))
    arrays = [(a if condition.arrays[n].item() else b).arrays[n] for n in range(FEEDS)]
    return g.control("If", [condition.name], arrays, then_branch=first, else_branch=second)


def squeezed_if_one(g, x):
    """As PyTorch exports `squeeze`, and then something that takes either rank."""
    axis = g.random.randrange(x.rank)
    condition = g.Equal(size_of(g, x, axis), 1)
    ones = Tensor(x.name, [np.sum(array, axis, keepdims=True) for array in x.arrays])
    a, first = g.subgraph(lambda g, x: g.Squeeze(x, [axis]), ones)
    b, second = g.subgraph(activation, x)
    arrays = [(a if condition.arrays[n].item() else b).arrays[n] for n in range(FEEDS)]
    y = g.control("If", [condition.name], arrays, then_branch=first, else_branch=second)
    return g.Flatten(y, axis=g.pick(1, -1))


def loop(g, x):
    """The builder knows only the first turn, so the second may well fail."""
    turn, going, carried = (g.renamed(x) for _ in range(3))
    inputs = [turn.name, going.name, carried.name]
    result, body = g.subgraph(g.pick(*MOTIFS), carried, inputs, [going.name])
    turns = g.constant(g.pick(0, 1, 1, 2))
    return g.control("Loop", [turns.name, "", x.name], result.arrays, body=body)


MOTIFS = [arithmetic, activation, batch_norm, pooling, norm, rotary, branch, loop, from_shapes]
MOTIFS += [squeezed_if_one, convolution]
MOTIFS += [convolution, dense, attention, views, resizing] * 2
