"""What each kind of node computes, in a module per family.

Importing this registers the common families, and tells the registry where the rare ones are.
"""

from opsmith.onnx._nodes import (
    activations,
    assembly,
    casts,
    chains,
    convolution,
    dense,
    elementwise,
    generators,
    indexing,
    normalization,
    padding,
    pooling,
    reductions,
    shapes,
    sizes,
    softmax,
    streams,
)
from opsmith.onnx._running.registry import RARE

__all__ = [
    "activations",
    "assembly",
    "casts",
    "chains",
    "convolution",
    "dense",
    "elementwise",
    "generators",
    "indexing",
    "is_quantised",
    "normalization",
    "padding",
    "pooling",
    "reductions",
    "shapes",
    "sizes",
    "softmax",
    "streams",
]

# A test checks this against what the modules register. `ms.` is short for `com.microsoft.`.
_RARE_FAMILIES = {
    "control": "If Loop Scan",
    "detection": "MaxRoiPool NonMaxSuppression RoiAlign",
    "einsum": "Einsum",
    "grids": "AffineGrid Col2Im GridSample MaxUnpool",
    "losses": "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
    "quantised": """
        ConvInteger DequantizeLinear DynamicQuantizeLinear MatMulInteger QLinearConv QLinearMatMul
        QuantizeLinear ms.DequantizeLinear ms.DynamicQuantizeLSTM ms.DynamicQuantizeMatMul
        ms.GatherBlockQuantized ms.MatMulIntegerToFloat ms.MatMulNBits ms.QAttention
        ms.QEmbedLayerNormalization ms.QGemm ms.QLinearAdd ms.QLinearAveragePool ms.QLinearConcat
        ms.QLinearGlobalAveragePool ms.QLinearLeakyRelu ms.QLinearMul ms.QLinearSigmoid
        ms.QLinearSoftmax ms.QLinearWhere ms.QuantizeLinear opsmith.Rounded""",
    "recurrent": "GRU LSTM RNN",
    "resizing": "Resize Upsample",
    "sampling": """
        Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike""",
    "sequences": """
        ConcatFromSequence Optional OptionalGetElement OptionalHasElement SequenceAt
        SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap
        SplitToSequence""",
    "signals": "BlackmanWindow DFT HammingWindow HannWindow MelWeightMatrix STFT",
    "strings": "RegexFullMatch StringConcat StringNormalizer StringSplit",
    "transformers.attention": "Attention",
    "transformers.group_query": "ms.GroupQueryAttention",
    "transformers.multi_head": "ms.Attention ms.MultiHeadAttention opsmith.PackedAttention",
    "transformers.norms": """
        LayerNormalization RMSNormalization SimplifiedLayerNormalization ms.EmbedLayerNormalization
        ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization opsmith.LayerNorm
        opsmith.RMSNorm""",
    "transformers.rotary": "RotaryEmbedding ms.RotaryEmbedding opsmith.Rotary",
    "transformers.spelt_out": "opsmith.Attention opsmith.Mask",
}
RARE.update(
    (op, f"{__name__}.{family}")
    for family, ops in _RARE_FAMILIES.items()
    for op in ops.replace("ms.", "com.microsoft.").split()
)


def is_quantised(op: str) -> bool:
    return RARE.get(op) == f"{__name__}.quantised"
