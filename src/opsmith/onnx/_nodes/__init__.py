"""What each kind of node computes, in a module per family. Importing this registers them all."""

from opsmith.onnx._nodes import (
    casts,
    control,
    convolution,
    dense,
    elementwise,
    indexing,
    normalization,
    quantised,
    recurrent,
    reductions,
    shapes,
    transformers,
)

__all__ = [
    "casts",
    "control",
    "convolution",
    "dense",
    "elementwise",
    "indexing",
    "normalization",
    "quantised",
    "recurrent",
    "reductions",
    "shapes",
    "transformers",
]
