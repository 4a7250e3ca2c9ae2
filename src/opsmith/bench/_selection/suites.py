"""The suites of chosen cases. Each category of the catalogue is a suite too."""

from dataclasses import replace
from typing import Any

from .._cases import Case, Shape
from . import shapes_suite


def _calls(operator: str, *shapes: Shape, **options: Any) -> Case:
    """Arrays so small that the time is the cost of a call."""
    return Case("calls", operator, shapes, options, category="nn")


def _nn(operator: str, *shapes: Shape, **options: Any) -> Case:
    """Layers at the sizes that image classifiers and small dense networks use."""
    return Case("nn", operator, shapes, options, category="nn")


def _layers(operator: str, *shapes: Shape, **options: Any) -> Case:
    """Each once on small arrays, and once at about BERT-base's sizes for 8 x 128 tokens."""
    dtype = "int64" if operator == "one_hot" else "float32"
    return Case("layers", operator, shapes, options, dtype, category="layers")


def _kernels(formula: str, *shapes: Shape, **options: Any) -> Case:
    """Formulas that a user would compile, on small arrays and on large ones."""
    return Case("kernels", f"kernels.{formula}", shapes, options, category="kernels")


CASES = (
    replace(_calls("add", (2, 2), (2, 2)), is_yardstick=True, category="common"),
    _calls("softmax", (2, 2), axis=-1),
    _calls("log_softmax", (3,), axis=-1),
    _calls("activation", (2, 2, 2), act_type="sigmoid"),
    _calls("batch_norm", (2, 2), axis=1, eps=1e-5),
    _calls("fully_connected", (4, 2), (2, 2)),
    _calls("pick", (3, 2), axis=-1, keepdims=True),
    _calls("convolution", (1, 3, 5, 3), (4, 3, 3, 3), stride=5),
    _calls("deconvolution", (1, 3, 1, 3), (3, 4, 3, 3), stride=5),
    _calls("pooling", (1, 2, 4, 4), pool_type="max", kernel=(2, 2), stride=2),
    _calls("rnn", (2, 1, 2), mode="lstm", num_layers=1),
    _calls("box_nms", (8, 6), overlap_thresh=0.5),
    _calls("roi_align", (1, 2, 8, 8), (2, 5), pooled_size=(2, 2), sample_ratio=2),
    _calls("npx.resize", (1, 2, 4, 4), scale=2, mode="linear"),
    _calls("ctc_loss", (4, 1, 3), (1, 2)),
    _nn("softmax", (1024, 1000), axis=-1),
    _nn("softmax", (65536, 10), axis=-1),
    _nn("log_softmax", (1024, 1000), axis=-1),
    _nn("activation", (1024, 1000), act_type="relu"),
    _nn("activation", (1024, 1000), act_type="sigmoid"),
    _nn("activation", (1024, 1000), act_type="tanh"),
    _nn("batch_norm", (8, 64, 56, 56), axis=1, eps=1e-5),
    _nn("fully_connected", (1, 1024), (1024, 1024)),
    _nn("fully_connected", (64, 1024), (1024, 1024)),
    _nn("fully_connected", (512, 1024), (1024, 1024)),
    _nn("pick", (65536, 10), axis=-1, keepdims=True),
    _nn("convolution", (1, 3, 224, 224), (64, 3, 7, 7), stride=2, pad=3),
    _nn("convolution", (1, 64, 56, 56), (64, 64, 3, 3), pad=1),
    _nn("convolution", (1, 256, 14, 14), (256, 256, 3, 3), pad=1),
    _nn("convolution", (1, 256, 56, 56), (64, 256, 1, 1)),
    _nn("convolution", (1, 144, 56, 56), (144, 1, 3, 3), pad=1, num_group=144),
    _nn("deconvolution", (1, 128, 32, 32), (128, 64, 4, 4), stride=2, pad=1),
    _nn("pooling", (8, 64, 56, 56), pool_type="max", kernel=(3, 3), stride=2, pad=1),
    _nn("pooling", (8, 64, 56, 56), pool_type="avg", kernel=(2, 2), stride=2),
    _nn("rnn", (100, 1, 256), mode="lstm", num_layers=1),
    _nn("rnn", (100, 32, 256), mode="lstm", num_layers=1),
    _nn("box_nms", (5000, 6), overlap_thresh=0.1),  # Few boxes are kept.
    _nn("box_nms", (5000, 6), overlap_thresh=0.7),  # Most are.
    _nn("roi_align", (1, 256, 50, 68), (300, 5), pooled_size=(7, 7), sample_ratio=2),
    _nn("roi_align", (1, 256, 50, 68), (300, 5), pooled_size=(7, 7), sample_ratio=-1),
    _nn("npx.resize", (1, 64, 128, 128), scale=2, mode="linear"),
    _nn("ctc_loss", (200, 32, 32), (32, 40)),
    _nn("ctc_loss", (200, 32, 1000), (32, 40)),
    _layers("masked_softmax", (1, 4, 8, 8), axis=-1),
    _layers("masked_log_softmax", (1, 4, 8, 8), axis=-1),
    _layers("relu", (8, 32)),
    _layers("sigmoid", (8, 32)),
    _layers("leaky_relu", (8, 32), act_type="gelu"),
    _layers("layer_norm", (8, 32), axis=-1, eps=1e-5),
    _layers("group_norm", (1, 4, 8, 8), num_groups=2, eps=1e-5),
    _layers("rms_norm", (8, 32), axis=-1, eps=1e-5),
    _layers("rope", (9, 1, 64), base=10000.0, interleaved=False),
    _layers("batch_dot", (4, 8, 8), (4, 8, 8)),
    _layers("attention", (1, 4, 8, 8), (1, 2, 8, 8), causal=True),
    _layers("embedding", (8,), (16, 32)),
    _layers("one_hot", (8,), depth=10),
    _layers("dropout", (8, 32), p=0.1),
    _layers("softmax_cross_entropy", (8, 32), reduction="mean"),
    _layers("masked_softmax", (8, 12, 128, 128), axis=-1),
    _layers("masked_log_softmax", (8, 12, 128, 128), axis=-1),
    _layers("relu", (1024, 3072)),
    _layers("sigmoid", (1024, 3072)),
    _layers("leaky_relu", (1024, 3072), act_type="leaky"),
    _layers("leaky_relu", (256, 3072), act_type="gelu"),
    _layers("leaky_relu", (256, 3072), act_type="gelu_tanh"),
    _layers("layer_norm", (1024, 768), axis=-1, eps=1e-5),
    _layers("group_norm", (8, 64, 56, 56), num_groups=32, eps=1e-5),
    _layers("rms_norm", (1024, 768), axis=-1, eps=1e-5),
    _layers("rope", (12, 1024, 64), base=10000.0, interleaved=False),
    _layers("batch_dot", (96, 128, 64), (96, 64, 128)),
    _layers("attention", (8, 12, 128, 64), (8, 12, 128, 64)),
    _layers("attention", (1, 9, 1, 64), (1, 3, 1024, 64)),
    _layers("embedding", (8, 128), (8192, 768)),
    _layers("one_hot", (1024,), depth=1000),
    _layers("dropout", (1024, 768), p=0.1),
    _layers("softmax_cross_entropy", (1024, 1000), reduction="mean"),
    _kernels("polynomial", (2, 2), (2, 2)),
    _kernels("polynomial", (128, 128), (128, 128)),
    _kernels("polynomial", (1024, 1024), (1024, 1024)),
    _kernels("polynomial", (1024, 1024), (1024,)),
    _kernels("gaussian", (32, 32)),
    _kernels("gaussian", (1024, 1024)),
    _kernels("entropy", (32, 32)),
    _kernels("entropy", (1024, 1024)),
    _kernels("gelu", (32, 32)),
    _kernels("gelu", (1024, 1024)),
    _kernels("sum_squares", (32, 32), axis=1),
    _kernels("sum_squares", (1024, 1024), axis=1),
    _kernels("sum_squares", (1024, 1024), axis=0),
    _kernels("sum_squares", (65536, 16), axis=1),
    *shapes_suite.CASES,
)

# What runs when nothing is named. It must stay within a minute.
QUICK_SELECTION = ("calls", "nn")

# The elements in the cases of an operator that no suite above has: from 2x2 to 36 MiB of float32,
# which with its result is past the last cache of most machines.
SWEEP_SIZES = (2**2, 32**2, 256**2, 1024**2, 3072**2)
VARIANT_SIZE = 256**2  # Of its cases along other axes.
COVERAGE_SIZE = 12**2
RANDOM_COVERAGE_SIZE = 128**2  # It takes many draws to tell one distribution from another.
