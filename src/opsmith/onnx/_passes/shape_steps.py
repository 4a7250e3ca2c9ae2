"""Gather what is computed from shapes and constants alone into steps that remember their results.

There is one step for the shapes of the graph's inputs, and one more for each inner value that has
to be measured, such as the result of NonZero.
"""

from __future__ import annotations

from collections import defaultdict

from opsmith.onnx._ir.graph import Graph, Node, Value, extract, replace
from opsmith.onnx._running.registry import is_repeatable

_MEASURES = ("opsmith.Sizes", "Shape", "Size")
_KEPT_BYTES = 32 << 20  # By all of a graph's steps together.


def gather_shape_steps(graph: Graph) -> None:
    stages = _stages(graph.nodes())
    groups: dict[int, list[Node]] = defaultdict(list)
    for node, stage in stages.items():
        groups[stage].append(node)
    # A step's last result is a stamp, which stands in later steps' keys for all its others.
    stamps: dict[Node | None, Value] = {}
    for stage in sorted(groups):
        step = _gathered(groups[stage], stamps, _KEPT_BYTES // len(groups))
        stamps[step] = step.outputs[-1]


def _stages(nodes: list[Node]) -> dict[Node, int]:
    """Map each node to gather to the position of the last other node that it must wait for."""
    positions = {node: position for position, node in enumerate(nodes)}
    stages: dict[Node, int] = {}
    for node in nodes:
        makers = [value.producer for value in node.inputs if value and value.constant is None]
        follows = node.op in _MEASURES or (makers and all(each in stages for each in makers))
        # A value that has a dtype is no sequence, which a caller could change.
        if follows and is_repeatable(node) and all(v.dtype is not None for v in node.outputs):
            waits = [stages.get(each, positions[each]) for each in makers if each]
            stages[node] = max(waits, default=-1)
    return stages


def _gathered(nodes: list[Node], stamps: dict[Node | None, Value], most_bytes: int) -> Node:
    members = set(nodes)
    read = dict.fromkeys(value for node in nodes for value in filter(None, node.inputs))
    given = [value for value in read if value.constant is None and value.producer not in members]
    measured = [value for value in given if value.producer not in stamps]
    remembered = [value for value in given if value.producer in stamps]
    earlier = list(dict.fromkeys(stamps[value.producer] for value in remembered))
    outputs = [v for node in nodes for v in node.outputs if not members.issuperset(v.readers)]

    inputs = [*measured, *earlier, *remembered]
    step = Node("opsmith.FromShapes", inputs, len(outputs) + 1, most_bytes=most_bytes)
    step.attributes |= {"measured": len(measured), "stamps": len(earlier)}
    step.attributes["body"] = extract(nodes, inputs, outputs)
    step.origins = tuple(dict.fromkeys(origin for node in nodes for origin in node.origins))
    for old, new in zip(outputs, step.outputs, strict=False):
        replace(old, new)
    return step
