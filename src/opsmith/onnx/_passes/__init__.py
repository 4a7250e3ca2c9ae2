"""The rewrites that make a graph fast, each in a module named for what it does.

Each keeps the results, but for rounding, on every input that the model's declarations allow.
"""

from __future__ import annotations

from opsmith.onnx._ir.graph import Graph
from opsmith.onnx._options import GraphOptimizationLevel as Level
from opsmith.onnx._passes.activations import fuse_activations
from opsmith.onnx._passes.chains import fuse_chains


def optimise(graph: Graph, level: int, weights: str | None) -> None:
    """Rewrite a graph and its subgraphs in place. `weights` is the dense layers' format."""
    if level >= Level.ORT_ENABLE_BASIC:
        _simplify(graph)
    for node in graph.nodes():
        for subgraph in node.subgraphs:
            optimise(subgraph, level, weights)
    if level >= Level.ORT_ENABLE_EXTENDED:
        _fuse(graph, weights)


def _simplify(graph: Graph) -> None:
    """Leave standard nodes, as few as may be, with their dtypes and shapes."""


def _fuse(graph: Graph, weights: str | None) -> None:
    # Quantised layers, while their weights are still integers.

    # Layers that exporters spell out.
    fuse_activations(graph)

    # Products and convolutions, with what can be folded into them.

    # Their epilogues.

    # Layouts and weights.

    # What is left.
    fuse_chains(graph)
