"""The rewrites that make a graph fast, each in a module named for what it does.

Each keeps the results, but for rounding, on every input that the model's declarations allow.
"""

from __future__ import annotations

from opsmith.onnx._ir.graph import Graph
from opsmith.onnx._nodes import is_quantised
from opsmith.onnx._options import GraphOptimizationLevel as Level
from opsmith.onnx._passes.activations import fuse_activations
from opsmith.onnx._passes.attention import fuse_attention
from opsmith.onnx._passes.chains import fuse_chains
from opsmith.onnx._passes.compound_layers import split_compound_layers
from opsmith.onnx._passes.convolutions import fuse_convolutions
from opsmith.onnx._passes.dense_constants import fold_dense_constants
from opsmith.onnx._passes.dense_layers import make_dense_layers
from opsmith.onnx._passes.epilogues import fuse_epilogues
from opsmith.onnx._passes.half_precision import widen_halves
from opsmith.onnx._passes.layer_norms import fuse_layer_norms
from opsmith.onnx._passes.layouts import choose_layouts
from opsmith.onnx._passes.one_hots import look_up_one_hots
from opsmith.onnx._passes.prepared_weights import prepare_weights
from opsmith.onnx._passes.rotary import fuse_rotary
from opsmith.onnx._passes.shape_steps import gather_shape_steps
from opsmith.onnx._passes.siblings import join_siblings
from opsmith.onnx._passes.simplify import simplify
from opsmith.onnx._passes.streams import stream_convolutions


def optimise(graph: Graph, level: int, weights: str | None) -> None:
    """Rewrite a graph and its subgraphs in place. `weights` is the dense layers' format."""
    if level >= Level.ORT_ENABLE_EXTENDED:
        for each in graph.with_subgraphs():
            _spell_quantised(each)
            split_compound_layers(each)
    if level >= Level.ORT_ENABLE_BASIC:
        simplify(graph)
    if level >= Level.ORT_ENABLE_EXTENDED:
        for each in graph.with_subgraphs():
            _fuse(each, weights)
        prepare_weights(graph, weights)


def _fuse(graph: Graph, weights: str | None) -> None:
    widen_halves(graph)

    # Quantised layers, while their weights are still integers.
    _fuse_quantised(graph, weights)

    # Layers that exporters spell out.
    look_up_one_hots(graph)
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
    join_siblings(graph)

    # Layouts and weights.
    choose_layouts(graph)
    stream_convolutions(graph)

    # What is left.
    gather_shape_steps(graph)
    fuse_chains(graph)


def _has_quantised(graph: Graph) -> bool:
    """The passes for such nodes are imported only then, since most models have none."""
    return any(map(is_quantised, {node.op for node in graph.nodes()}))


def _spell_quantised(graph: Graph) -> None:
    if _has_quantised(graph):
        from opsmith.onnx._passes.quantised_operators import spell_quantised_operators

        spell_quantised_operators(graph)


def _fuse_quantised(graph: Graph, weights: str | None) -> None:
    if _has_quantised(graph):
        from opsmith.onnx._passes.quantised_layers import fuse_quantised_layers
        from opsmith.onnx._passes.quantised_values import dissolve_quantised_values

        fuse_quantised_layers(graph, weights)
        dissolve_quantised_values(graph)
