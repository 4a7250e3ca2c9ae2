"""The order in which to read a graph's nodes: the file's, unless a node comes before its inputs."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from itertools import filterfalse

from opsmith.onnx._loading.protos import AttributeProto, Proto


def label(node: Proto, prefix: str = "") -> str:
    """A node that has no name goes by its first output's."""
    name = node.name or next(filter(None, node.output), "")
    return f"{node.op_type} {f'{prefix}{name}'!r}"


def in_order(nodes: Iterable[Proto], defined: Container[str]) -> Iterator[Proto]:
    """Yield each node once what it reads is `defined`, to which the caller adds its outputs."""
    waiting: dict[str, list[tuple[Proto, Iterator[str]]]] = {}
    woken: list[tuple[Proto, Iterator[str]]]
    for next_in_file in nodes:
        # Each node goes on through its names from the one that it last waited for.
        woken = [(next_in_file, filterfalse(defined.__contains__, _names_read(next_in_file)))]
        while woken:
            node, missing = woken.pop()
            if name := next(missing, None):
                waiting.setdefault(name, []).append((node, missing))
                continue
            yield node
            if waiting:
                woken += [each for name in node.output for each in waiting.pop(name, ())]
    if waiting:
        raise _why_stuck([(node, name) for name, each in waiting.items() for node, _ in each])


def _names_read(node: Proto) -> list[str]:
    names = list(filter(None, node.input[:]))
    for attribute in node.attribute[:]:
        if attribute.type == AttributeProto.GRAPH:
            names += _free_names(attribute.g)
    return names


def _free_names(graph: Proto) -> list[str]:
    own = {each.name for each in [*graph.input, *graph.initializer]}
    own.update(each.values.name for each in graph.sparse_initializer)
    read = [each.name for each in graph.output if each.name]
    for node in graph.node:
        own.update(node.output[:])
        read += _names_read(node)
    return [name for name in read if name not in own]


def _why_stuck(stuck: list[tuple[Proto, str]]) -> ValueError:
    """Follow what the first node waits for, to a name that nothing defines or round a cycle."""
    makers = {output: (node, name) for node, name in stuck for output in node.output}
    path: dict[str, str] = {}
    node, name = stuck[0]
    while name not in path:
        if name not in makers:
            return ValueError(f"node {label(node)} reads {name!r}, which nothing defines")
        path[name] = label(makers[name][0])
        node, name = makers[name]
    cycle = list(path.values())[list(path).index(name) :]
    return ValueError(f"its graph has a cycle, through the nodes {', '.join(cycle[:8])}")
