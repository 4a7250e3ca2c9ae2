"""The fused softmax and cross entropy."""

__all__: list[str] = []
