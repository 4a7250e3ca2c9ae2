"""The layers of transformers: the standard ones, ours, and those of `com.microsoft`."""

from opsmith.onnx._nodes.transformers import attention, group_query, multi_head, norms, rotary

__all__ = ["attention", "group_query", "multi_head", "norms", "rotary"]
