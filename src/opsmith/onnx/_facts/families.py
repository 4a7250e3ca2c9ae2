"""Kinds of node that share their rules."""

from __future__ import annotations


def _named(names: str, prefix: str = "") -> tuple[str, ...]:
    return tuple(prefix + name for name in names.split())


# The first output has the dtype and the shape of the first input.
LIKE_INPUT = (
    *_named("Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Clip Cos Cosh Erf Exp Expm1"),
    *_named("Floor Identity Log Log1p Neg Not Reciprocal Round Sign Sin Sinh Sqrt Tan"),
    *_named("Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Shrink Sigmoid"),
    *_named("Softplus Softsign Swish Tanh ThresholdedRelu Hardmax LogSoftmax Softmax"),
    *_named("BatchNormalization GroupNormalization InstanceNormalization LayerNormalization"),
    *_named("LRN LpNormalization MeanVarianceNormalization RotaryEmbedding Dropout"),
    *_named("CumProd CumSum ReverseSequence Scatter ScatterElements ScatterND TensorScatter Trilu"),
    *_named("BiasGelu FastGelu Gelu QuickGelu RotaryEmbedding", "com.microsoft."),
    *_named("LeakyRelu Sigmoid Softmax", "com.microsoft.QLinear"),
    "opsmith.Activation",
)
ARITHMETIC = (
    *_named("Add Div Max Mean Min Mod Mul PRelu Sub Sum"),
    *_named("And BitShift BitwiseAnd BitwiseOr BitwiseXor Or Xor"),
)
COMPARISONS = _named("Equal Greater GreaterOrEqual Less LessOrEqual")
REDUCTIONS = _named("L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare", "Reduce")
# These keep the elements and their order.
RESHAPES = _named("Flatten Reshape Squeeze Unsqueeze")
# These only pick and arrange the elements of their first input.
MOVES = (*RESHAPES, *_named("Expand Gather Identity Slice Tile Transpose"))
POOLS = _named("AveragePool LpPool MaxPool")
GLOBAL_POOLS = _named("AveragePool LpPool MaxPool", "Global")
FLOAT_PRODUCTS = _named("DynamicQuantizeMatMul MatMulIntegerToFloat", "com.microsoft.")
FUSED_PRODUCTS = _named("FusedMatMul TransposeMatMul", "com.microsoft.")
QUANTISED_ARITHMETIC = _named("Add Mul", "com.microsoft.QLinear")
QUANTISERS = ("QuantizeLinear", "com.microsoft.QuantizeLinear")
DEQUANTISERS = ("DequantizeLinear", "com.microsoft.DequantizeLinear")
RECURRENT = _named("GRU LSTM RNN")
RMS_NORMS = _named("RMSNormalization SimplifiedLayerNormalization")
SKIP_NORMS = _named("LayerNormalization SimplifiedLayerNormalization", "com.microsoft.Skip")
ATTENTIONS = (
    *_named("Attention GroupQueryAttention MultiHeadAttention", "com.microsoft."),
    "opsmith.PackedAttention",
)
