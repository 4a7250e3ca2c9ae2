"""What each kind of node computes, in a module per family. Importing this registers them all."""

from opsmith.onnx._nodes import (
    activations,
    assembly,
    casts,
    control,
    convolution,
    dense,
    elementwise,
    generators,
    indexing,
    normalization,
    quantised,
    recurrent,
    reductions,
    sampling,
    shapes,
    transformers,
)

__all__ = [
    "activations",
    "assembly",
    "casts",
    "control",
    "convolution",
    "dense",
    "elementwise",
    "generators",
    "indexing",
    "normalization",
    "quantised",
    "recurrent",
    "reductions",
    "sampling",
    "shapes",
    "transformers",
]
