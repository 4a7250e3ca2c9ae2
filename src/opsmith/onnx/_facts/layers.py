"""The shapes of the results of products, windows, attention and recurrent layers."""

from __future__ import annotations

from typing import Any

from opsmith.onnx._facts import families
from opsmith.onnx._facts.rules import Shape, axes_of, broadcast, entries, shape_of, shape_rule
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._ir.sizes import UnknownError, broadcast_size, floor_quotient


def _weight_shape(node: Node) -> Shape:
    return shape_of(node, 3 if node.op.startswith("QLinear") else 1)


@shape_rule("MatMul", "MatMulInteger", "QLinearMatMul", *families.FLOAT_PRODUCTS)
def matmul(node: Node) -> Shape:
    return _product(shape_of(node), _weight_shape(node))


@shape_rule(*families.FUSED_PRODUCTS)
def fused_matmul(node: Node) -> Shape:
    given, a, b = node.attributes.get, shape_of(node), shape_of(node, 1)
    if given("transBatchA") or given("transBatchB") or min(len(a), len(b)) < 2:
        raise UnknownError
    return _product(_turned(a) if given("transA") else a, _turned(b) if given("transB") else b)


def _turned(shape: Shape) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2])


def _product(a: Shape, b: Shape) -> Shape:
    columns = b[-1:] if len(b) > 1 else ()
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *columns)


@shape_rule("Gemm")
def gemm(node: Node) -> Shape:
    a, columns = shape_of(node), shape_of(node, 1)[not node.attributes.get("transB")]
    rows = a[-1:] if node.attributes.get("transA") and len(a) > 1 else a[-2:-1]
    return (*a[:-2], *rows, columns)


@shape_rule("com.microsoft.MatMulNBits")
def matmul_n_bits(node: Node) -> Shape:
    return (*shape_of(node)[:-1], node.attributes["N"])


@shape_rule("Einsum")
def einsum(node: Node) -> Shape:
    """Only with a named result, and no ellipsis."""
    operands, result = str(node.attributes["equation"]).replace(" ", "").split("->")
    if "." in operands:
        raise UnknownError
    sizes: dict[str, list[Any]] = {}
    for position, letters in enumerate(operands.split(",")):
        for letter, size in zip(letters, shape_of(node, position), strict=True):
            sizes.setdefault(letter, []).append(size)
    return tuple(broadcast_size(sizes[letter]) for letter in result)


def _windows(node: Node, sizes: Shape, kernel: Shape) -> list[tuple[Any, Any, int, int]]:
    """Return each spatial axis's size, its window's extent, its stride and its total padding."""
    count, given = len(sizes), node.attributes.get
    pads = given("pads") or [0] * 2 * count
    if given("auto_pad", "NOTSET") != "NOTSET" and any(pads):
        raise UnknownError
    dilations = given("dilations") or [1] * count
    extents = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilations, strict=True)]
    padding = [before + after for before, after in zip(pads[:count], pads[count:], strict=True)]
    return list(zip(sizes, extents, given("strides") or [1] * count, padding, strict=True))


def _count_of_windows(node: Node, size: Any, extent: Any, stride: int, padding: int) -> Any:
    is_same = str(node.attributes.get("auto_pad")).startswith("SAME")
    room = size - 1 if is_same else size + padding - extent
    if isinstance(room, int) and room < 0:
        return None
    # Whether a last, partial window counts depends on where it starts.
    if node.attributes.get("ceil_mode") and (
        not isinstance(room, int) or room % stride or padding >= extent
    ):
        return None
    return floor_quotient(room + stride, stride)


def _spatial_input(node: Node, kernel: Shape) -> Shape:
    value = node.inputs[0]
    return value.shape if value and value.shape else (None,) * (2 + len(kernel))


def _slid(node: Node, kernel: Shape) -> Shape:
    """Return the shape of the input once windows have slid over it."""
    shape = _spatial_input(node, kernel)
    if None in shape:
        return shape
    windows = _windows(node, shape[2:], kernel)
    return (*shape[:2], *[_count_of_windows(node, *window) for window in windows])


@shape_rule("Conv", "ConvInteger", "QLinearConv")
def convolution(node: Node) -> Shape:
    weight = _weight_shape(node)
    batch, _, *sizes = _slid(node, weight[2:])
    return (batch, weight[0], *sizes)


@shape_rule(*families.POOLS)
def pool(node: Node) -> Shape:
    return _slid(node, tuple(node.attributes["kernel_shape"]))


@shape_rule(*families.GLOBAL_POOLS)
def global_pool(node: Node) -> Shape:
    batch, channels, *sizes = shape_of(node)
    return (batch, channels, *[1] * len(sizes))


@shape_rule("ConvTranspose")
def transposed_convolution(node: Node) -> Shape:
    given, (_, channels, *kernel) = node.attributes.get, shape_of(node, 1)
    batch, _, *before = _spatial_input(node, tuple(kernel))
    sizes = [None] * len(kernel)
    if None not in before and not given("output_shape") and given("auto_pad", "NOTSET") == "NOTSET":
        windows = _windows(node, tuple(before), tuple(kernel))
        extras = given("output_padding") or [0] * len(kernel)
        sizes = [
            (size - 1) * stride + extent - padding + extra
            for (size, extent, stride, padding), extra in zip(windows, extras, strict=True)
        ]
    return (batch, channels * given("group", 1), *sizes)


@shape_rule("Resize", "Upsample")
def resize(node: Node) -> Shape:
    """Only a whole scale is free of rounding."""
    sizes, given = list(shape_of(node)), node.attributes.get
    axes = axes_of(given("axes") or range(len(sizes)), len(sizes))
    scales = node.constant(2 if node.op == "Resize" and node.version >= 11 else 1)
    resized: list[Any] = [None] * len(axes)
    if scales is not None and scales.size:
        if given("coordinate_transformation_mode") != "tf_crop_and_resize":
            pairs = zip(axes, map(float, scales.tolist()), strict=True)
            resized = [sizes[axis] * int(by) if by.is_integer() else None for axis, by in pairs]
    elif given("keep_aspect_ratio_policy", "stretch") == "stretch":
        resized = entries(node, 3) or resized
    for axis, size in zip(axes, resized, strict=True):
        sizes[axis] = size
    return tuple(sizes)


@shape_rule("GridSample")
def grid_sample(node: Node) -> Shape:
    return (*shape_of(node)[:2], *shape_of(node, 1)[1:-1])


@shape_rule("DepthToSpace")
def depth_to_space(node: Node) -> Shape:
    (batch, channels, height, width), block = shape_of(node), node.attributes["blocksize"]
    return batch, floor_quotient(channels, block**2), height * block, width * block


@shape_rule("SpaceToDepth")
def space_to_depth(node: Node) -> Shape:
    (batch, channels, height, width), block = shape_of(node), node.attributes["blocksize"]
    return batch, channels * block**2, floor_quotient(height, block), floor_quotient(width, block)


@shape_rule(*families.RECURRENT)
def recurrent(node: Node) -> list[Shape]:
    (directions, _, hidden), value = shape_of(node, 2), node.inputs[0]
    first, second, _ = value.shape if value and value.shape else (None,) * 3
    if node.attributes.get("layout"):
        return [(first, second, directions, hidden), *[(first, directions, hidden)] * 2]
    return [(first, directions, second, hidden), *[(directions, second, hidden)] * 2]


@shape_rule("Attention")
def attention(node: Node) -> Shape:
    query, width = shape_of(node), shape_of(node, 2)[-1]
    if len(query) == 3:
        width = floor_quotient(width, node.attributes["kv_num_heads"])
        width *= node.attributes["q_num_heads"]
    return (*query[:-1], width)


@shape_rule(*families.ATTENTIONS)
def packed_attention(node: Node) -> Shape:
    return (*shape_of(node)[:2], None)


@shape_rule(*families.SKIP_NORMS)
def skip_norm(node: Node) -> list[Shape | None]:
    shape = broadcast(shape_of(node), shape_of(node, 1))
    return [shape, None, None, shape]


@shape_rule("com.microsoft.EmbedLayerNormalization")
def embed_norm(node: Node) -> Shape:
    return (*shape_of(node), shape_of(node, 2)[1])
