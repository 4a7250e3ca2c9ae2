"""One sweep, in the order of the nodes, that infers facts and uses each as soon as it is known."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from opsmith.onnx._facts import infer, infer_content
from opsmith.onnx._facts.families import DEQUANTISERS
from opsmith.onnx._ir.graph import Graph, Node, constant
from opsmith.onnx._ir.sizes import Symbol
from opsmith.onnx._passes import subgraphs
from opsmith.onnx._passes.duplicates import Duplicates
from opsmith.onnx._passes.folding import Folder
from opsmith.onnx._passes.forks import Forks
from opsmith.onnx._passes.no_ops import remove_no_op
from opsmith.onnx._passes.size_formulas import SizeFormulas, is_settled, make_constant
from opsmith.onnx._passes.views import shorten_views
from opsmith.onnx._running.context import release_idle_memory


def simplify(graph: Graph) -> None:
    """Leave as few nodes as may be, with their dtypes and shapes, here and in the subgraphs.

    They are all the file's kinds of node, but for `opsmith.Sizes`.
    """
    symbols: dict[Any, Symbol] = defaultdict(Symbol)
    for value in graph.inputs:
        if value.shape:
            value.shape = tuple(n if isinstance(n, int) else symbols[n] for n in value.shape)
    folder = Folder(graph.nodes())
    _Sweep(graph, folder, Forks()).run()
    release_idle_memory()
    folder.refuse_huge_constants(graph)


class _Sweep:
    def __init__(self, graph: Graph, folder: Folder, forks: Forks) -> None:
        self._graph, self._folder, self._forks = graph, folder, forks
        self._duplicates, self._formulas = Duplicates(), SizeFormulas(graph)
        self._pending = graph.nodes()[::-1]

    def run(self) -> None:
        while self._pending:
            node = self._pending.pop()
            if node.is_read() and self._stays(node):
                self._formulas.note(node.outputs)
        self._formulas.feed(self._graph.sink)

    def _stays(self, node: Node) -> bool:
        if node.op in subgraphs.CONTROL:
            return not subgraphs.is_well_formed(node) or self._stays_with_subgraphs(node)
        if node.subgraphs:
            return True
        if node.op == "CastLike":
            _read_only_dtype(node)
        infer(node)
        # Quantised layers want their weights as integers, and fold the rest themselves.
        if node.op not in DEQUANTISERS and self._folder.fold(node):
            return False
        infer_content(node)
        if make_constant(node.output):
            return False
        if is_settled(node.output):
            return True  # Until its readers are given formulas.
        shorten_views(node)
        if remove_no_op(node):
            return False
        self._formulas.feed(node)
        return not self._duplicates.share(node)

    def _stays_with_subgraphs(self, node: Node) -> bool:
        inlined = subgraphs.inline_branch(node)
        if inlined is not None:
            self._pending += reversed(inlined)
            return False
        subgraphs.enter(node)
        for graph in node.subgraphs:
            _Sweep(graph, self._folder, self._forks).run()
        subgraphs.leave(node)
        if whole := self._forks.fork(self._graph, node, self._pending):
            self._pending = [whole]
            return False
        self._formulas.feed(node)
        return True


def _read_only_dtype(node: Node) -> None:
    like = node.input(1)
    if like and like.dtype is not None:
        node.set_input(1, constant(np.empty(0, like.dtype)))
