"""The dtypes of results. A sequence or an optional has none."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.onnx._facts import families
from opsmith.onnx._facts.rules import dtype_rule
from opsmith.onnx._ir.dtypes import dtype_of
from opsmith.onnx._ir.graph import Node

_BOOL, _UINT8, _INT32, _INT64, _FLOAT32 = map(np.dtype, ("?", "u1", "i4", "i8", "f4"))


@dtype_rule(*families.LIKE_INPUT, *families.MOVES, *families.REDUCTIONS, *families.GLOBAL_POOLS)
@dtype_rule("AveragePool", "LpPool", "Conv", "ConvTranspose", "Resize", "Upsample", "GridSample")
@dtype_rule("Compress", "GatherElements", "GatherND", "Pad", "Pow", "Range", "Attention")
@dtype_rule("DepthToSpace", "SpaceToDepth", "com.microsoft.MatMulNBits", *families.ATTENTIONS)
@dtype_rule(*families.FUSED_PRODUCTS, *families.QUANTISED_ARITHMETIC)
def of_input(node: Node, position: int = 0) -> Any:
    value = node.input(position)
    return value and value.dtype


@dtype_rule(*families.ARITHMETIC, *families.RMS_NORMS, "Concat", "Einsum", "Gemm", "MatMul")
def common(node: Node, first: int = 0) -> Any:
    dtypes = {value.dtype for value in node.inputs[first:] if value and value.dtype is not None}
    return dtypes.pop() if len(dtypes) == 1 else None


@dtype_rule("Split", *families.RECURRENT)
def all_of_input(node: Node) -> Any:
    return [of_input(node)] * len(node.outputs)


@dtype_rule("RandomNormalLike", "RandomUniformLike", "Bernoulli", "EyeLike")
def named_or_of_input(node: Node) -> Any:
    return dtype_of(node.attributes["dtype"]) if "dtype" in node.attributes else of_input(node)


@dtype_rule("ConstantOfShape")
def of_fill(node: Node) -> Any:
    return getattr(node.attributes.get("value"), "dtype", _FLOAT32)


@dtype_rule(*families.QUANTISERS)
def quantised(node: Node) -> Any:
    if node.input(2):
        return of_input(node, 2)
    return dtype_of(node.attributes.get("output_dtype") or 2)


@dtype_rule(*families.DEQUANTISERS)
def dequantised(node: Node) -> Any:
    code = node.attributes.get("output_dtype")
    return dtype_of(code) if code else of_input(node, 1)


dtype_rule(*families.COMPARISONS, "IsInf", "IsNaN")(lambda node: _BOOL)
dtype_rule("ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape", "Size")(lambda node: _INT64)
dtype_rule("ConvInteger", "MatMulInteger")(lambda node: _INT32)
dtype_rule("Cast")(lambda node: dtype_of(node.attributes["to"]))
dtype_rule("CastLike")(lambda node: of_input(node, 1))
dtype_rule("OneHot", "com.microsoft.EmbedLayerNormalization")(lambda node: of_input(node, 2))
dtype_rule("com.microsoft.GatherBlockQuantized", *families.FLOAT_PRODUCTS)(
    lambda node: of_input(node, 2)
)
dtype_rule("QLinearConv", "QLinearMatMul")(lambda node: of_input(node, 7))
dtype_rule("Where")(lambda node: common(node, 1))
dtype_rule("MaxPool", "TopK")(lambda node: [of_input(node), _INT64])
dtype_rule("DynamicQuantizeLinear")(lambda node: [_UINT8, _FLOAT32, _UINT8])
dtype_rule(*families.SKIP_NORMS)(lambda node: [of_input(node), None, None, of_input(node)])
