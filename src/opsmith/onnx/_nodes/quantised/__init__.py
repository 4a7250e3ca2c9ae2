"""Quantised nodes, exactly as they are defined. The passes put faster ones in place of most."""

from opsmith.onnx._nodes.quantised import blocks, compound, levels, products, wrapped

__all__ = ["blocks", "compound", "levels", "products", "wrapped"]
