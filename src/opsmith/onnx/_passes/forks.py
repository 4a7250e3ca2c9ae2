"""Copy the rest of a small graph into both branches of an If whose results differ in rank.

PyTorch exports `squeeze(axis)` as such an If when the size is unknown. Nothing would be known of
any value after it, and the Ifs that test ranks would stay. In each copy they can be decided.
"""

from __future__ import annotations

from opsmith.onnx._ir.graph import Graph, Node, Value, constant, copy_nodes
from opsmith.onnx._passes.folding import constant_bytes

# For a whole model, since each copy is rewritten, and has its weights prepared, by itself.
_MOST_NODES, _MOST_BYTES = 500, 4 << 20


class Forks:
    def __init__(self) -> None:
        self._nodes_left, self._bytes_left = _MOST_NODES, _MOST_BYTES

    def fork(self, graph: Graph, choice: Node, later: list[Node]) -> Node | None:
        """Return an If that now gives all the graph's outputs. `later` is in reverse order."""
        if choice.op != "If" or not 0 < len(later) <= self._nodes_left or not _splits_ranks(choice):
            return None
        rest = list(filter(Node.is_read, reversed(later)))
        copied, size = _with_inner_nodes(rest), constant_bytes(rest)
        # A seeded generator's two copies would repeat each other.
        is_seeded = any("seed" in node.attributes for node in copied)
        if not rest or is_seeded or len(copied) > self._nodes_left or size > self._bytes_left:
            return None
        self._nodes_left -= len(copied)
        self._bytes_left -= size

        moved = {choice, *rest}
        read = [*choice.inputs[1:], *(v for node in [*rest, graph.sink] for v in node.inputs)]
        outer = [v for v in dict.fromkeys(read) if v and v.producer not in moved]
        captured = [value for value in outer if value.constant is None]
        whole = Node("If", [choice.inputs[0], *captured], len(graph.outputs))
        whole.version, whole.captures, whole.origins = choice.version, len(captured), choice.origins
        for name, branch in choice.attributes.items():
            whole.attributes[name] = _continued(branch, choice, rest, captured, graph.outputs)
        graph.sink.set_inputs(whole.outputs)
        return whole


def _with_inner_nodes(nodes: list[Node]) -> list[Node]:
    graphs = [graph for node in nodes for graph in node.subgraphs]
    return [*nodes, *(node for graph in graphs for node in _with_inner_nodes(graph.nodes()))]


def _splits_ranks(choice: Node) -> bool:
    first, second = (branch.outputs for branch in choice.subgraphs)
    ranks = [{a.rank, b.rank} for a, b in zip(first, second, strict=True)]
    return any(len(pair) == 2 and None not in pair for pair in ranks)


def _continued(
    branch: Graph, choice: Node, rest: list[Node], captured: list[Value], outputs: list[Value]
) -> Graph:
    parameters = [Value(value.name) for value in captured]
    copies = dict(zip(captured, parameters, strict=True))

    def copy_of(value: Value) -> Value:
        return copies.get(value) or constant(value.constant)

    copies |= zip(branch.inputs, map(copy_of, filter(None, choice.inputs[1:])), strict=True)
    copy_nodes(branch.nodes(), copies)
    copies |= zip(choice.outputs, map(copy_of, branch.outputs), strict=True)
    copy_nodes(rest, copies)
    return Graph(parameters, map(copy_of, outputs))
