"""The layers of transformers: the standard ones, ours, and those of `com.microsoft`."""

from opsmith.onnx._nodes.transformers import (
    attention,
    group_query,
    multi_head,
    norms,
    rotary,
    spelt_out,
)

__all__ = ["attention", "group_query", "multi_head", "norms", "rotary", "spelt_out"]
