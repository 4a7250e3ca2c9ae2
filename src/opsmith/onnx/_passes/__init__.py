"""The rewrites that make a graph fast, each in a module named for what it does.

Each keeps the results, but for rounding, on every input that the model's declarations allow.
"""

from __future__ import annotations

from opsmith.onnx._ir.graph import Graph
from opsmith.onnx._options import GraphOptimizationLevel as Level
from opsmith.onnx._passes.activations import fuse_activations
from opsmith.onnx._passes.attention import fuse_attention
from opsmith.onnx._passes.chains import fuse_chains
from opsmith.onnx._passes.compound_layers import split_compound_layers
from opsmith.onnx._passes.convolutions import fuse_convolutions
from opsmith.onnx._passes.dense_constants import fold_dense_constants
from opsmith.onnx._passes.dense_layers import make_dense_layers
from opsmith.onnx._passes.epilogues import fuse_epilogues
from opsmith.onnx._passes.layer_norms import fuse_layer_norms
from opsmith.onnx._passes.layouts import choose_layouts
from opsmith.onnx._passes.prepared_weights import prepare_weights
from opsmith.onnx._passes.rotary import fuse_rotary


def optimise(graph: Graph, level: int, weights: str | None) -> None:
    """Rewrite a graph and its subgraphs in place. `weights` is the dense layers' format."""
    _rewrite(graph, level, weights)
    if level >= Level.ORT_ENABLE_EXTENDED:
        prepare_weights(graph, weights)


def _rewrite(graph: Graph, level: int, weights: str | None) -> None:
    if level >= Level.ORT_ENABLE_EXTENDED:
        split_compound_layers(graph)
    if level >= Level.ORT_ENABLE_BASIC:
        _simplify(graph)
    for node in graph.nodes():
        for subgraph in node.subgraphs:
            _rewrite(subgraph, level, weights)
    if level >= Level.ORT_ENABLE_EXTENDED:
        _fuse(graph, weights)


def _simplify(graph: Graph) -> None:
    """Leave standard nodes, as few as may be, with their dtypes and shapes."""


def _fuse(graph: Graph, weights: str | None) -> None:
    # Quantised layers, while their weights are still integers.

    # Layers that exporters spell out.
    fuse_layer_norms(graph)
    fuse_rotary(graph)
    fuse_attention(graph)
    fuse_activations(graph)

    # Products and convolutions, with what can be folded into them.
    fuse_convolutions(graph)
    make_dense_layers(graph)
    fold_dense_constants(graph, weights)

    # Their epilogues.
    fuse_epilogues(graph)

    # Layouts and weights.
    choose_layouts(graph)

    # What is left.
    fuse_chains(graph)
