"""Values, the nodes that compute them, and the edits that keep the two consistent."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

# A size, or a token for one that only a run knows. Equal tokens stand for equal sizes. The tokens
# that `_facts` gives are the symbols of `sizes.py`, so they can be added and multiplied.
Size: TypeAlias = int | object
NEWEST = 1_000_000  # The opset of a node that a pass makes.


class _Edits:
    """Most passes find nothing to change, and the next then need not sort the nodes again."""

    latest = object()  # A new one after each edit. A count could lose a step between threads.


class Value:
    """A tensor, a sequence or an optional. It is a constant, a graph's input or a node's result."""

    __slots__ = ("constant", "content", "dtype", "name", "producer", "readers", "shape")

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.constant: Any = None  # A read-only array or a `Weight`.
        self.producer: Node | None = None
        self.readers: dict[Node, set[int]] = {}  # With where the value is among each one's inputs.
        # What holds in every run, or None where that is not known.
        self.dtype: np.dtype[Any] | None = None
        self.shape: tuple[Size, ...] | None = None
        # The elements of a small integer tensor, as an array of such sizes and of None.
        self.content: Any = None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def only_reader(self) -> Node | None:
        """None too for a node that reads the value twice."""
        if len(self.readers) != 1:
            return None
        [(reader, positions)] = self.readers.items()
        return reader if len(positions) == 1 else None

    def __repr__(self) -> str:
        return f"Value({self.name!r}, {self.dtype}, {self.shape})"


def constant(content: Any, name: str = "") -> Value:
    """Return a value that holds an array or a `Weight`. The array becomes read-only."""
    if isinstance(content, np.generic | np.ndarray):
        content = np.asarray(content)
        content.flags.writeable = False
    value = Value(name)
    value.constant, value.dtype, value.shape = content, content.dtype, content.shape
    return value


class Node:
    """One operation. Those outside the standard domain are named as `com.microsoft.Gelu` is.

    The passes make nodes of the domain `opsmith`, which no file may hold.
    """

    __slots__ = (
        "_reads",
        "attributes",
        "captures",
        "inputs",
        "op",
        "origins",
        "outputs",
        "unfused",
        "version",
    )

    def __init__(
        self, op: str, inputs: Iterable[Value | None], outputs: int = 1, /, **attributes: Any
    ) -> None:
        self.op = op
        self.version = NEWEST  # The opset of its domain.
        self.attributes = attributes  # Numbers, str, arrays, graphs, and lists of those.
        self.inputs: list[Value | None] = []  # None is an optional input that was left out.
        self.outputs = [Value() for _ in range(outputs)]
        self._reads = 0  # Of its outputs, of which a Split may have thousands.
        # How many of its last inputs its subgraphs read from outside. They are the last inputs of
        # each subgraph too.
        self.captures = 0
        self.origins: tuple[str, ...] = ()  # The file's nodes that it stands for, as `Add 'name'`.
        self.unfused: Graph | None = None  # What runs instead on shapes that do not suit it.
        for output in self.outputs:
            output.producer = self
        self.set_inputs(inputs)

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def subgraphs(self) -> list[Graph]:
        return [each for each in self.attributes.values() if type(each) is Graph]

    def input(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def constant(self, position: int) -> Any:
        """Return that input's content, or None unless it is a constant."""
        value = self.input(position)
        return value and value.constant

    def set_inputs(self, inputs: Iterable[Value | None]) -> None:
        """Nodes that nothing reads any longer go, so `readers` is exact and weights are freed."""
        given, before = list(inputs), self.inputs
        self.inputs = [*before, *[None] * (len(given) - len(before))]
        for position, (old, new) in enumerate(zip_longest(before, given)):
            if old is not new:
                self._connect(position, new)
        self.inputs = given
        _release(before)

    def set_input(self, position: int, value: Value | None) -> None:
        self.inputs += [None] * (position + 1 - len(self.inputs))
        old = self.inputs[position]
        self._connect(position, value)
        _release([old])

    def _connect(self, position: int, new: Value | None) -> None:
        """Its cost depends neither on the node's other inputs, nor on the values' other readers."""
        if old := self.inputs[position]:
            old.readers[self].remove(position)
            if not old.readers[self]:
                del old.readers[self]
            if old.producer:
                old.producer._reads -= 1
        if new:
            new.readers.setdefault(self, set()).add(position)
            if new.producer:
                new.producer._reads += 1
        self.inputs[position] = new
        _Edits.latest = object()

    def is_read(self) -> bool:
        return self._reads > 0

    def __repr__(self) -> str:
        return ", ".join(self.origins) or self.op


def _release(values: Sequence[Value | None]) -> None:
    """Remove the producers of these that nothing reads any longer, and so on backwards."""
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if value and (node := value.producer) and not node.is_read():
            waiting += node.inputs
            node.inputs = node.inputs.copy()  # A pass may still be going through that list.
            for position in range(len(node.inputs)):
                node._connect(position, None)
            node.inputs = []


def redirect(old: Value, new: Value) -> None:
    """Let all that read `old` read `new`, but for the node that computes `new`."""
    readers = [reader for reader in old.readers if reader is not new.producer]
    for reader in readers:
        for position in list(old.readers[reader]):
            reader._connect(position, new)
    if readers:
        _release([old])


def replace(old: Value, new: Value) -> None:
    """Let all that read `old` read `new`, which must not be computed from `old`."""
    new.name = new.name or old.name
    new.dtype = old.dtype if new.dtype is None else new.dtype
    new.shape = old.shape if new.shape is None else new.shape
    redirect(old, new)


def fuse(parts: Sequence[Node], whole: Node) -> None:
    """Put `whole` in place of the last of `parts`, and credit it with them all."""
    whole.origins = tuple(dict.fromkeys(origin for part in parts for origin in part.origins))
    for old, new in zip(parts[-1].outputs, whole.outputs, strict=False):
        replace(old, new)


class Graph:
    """A new node needs no adding: it belongs to the graph once the outputs depend on it."""

    def __init__(
        self, inputs: Iterable[Value], outputs: Iterable[Value], nodes: Iterable[Node] = ()
    ) -> None:
        self.inputs = list(inputs)
        self.sink = Node("opsmith.Outputs", outputs, 0)  # So an output has a reader, like the rest.
        self._order = list(nodes)
        self._sorted_after: object = None
        # The type number, or 0, and the shape, or None, that a file gives each input and output of
        # a subgraph. Nothing checks them, so they serve only where no run could tell.
        self.declared_inputs: list[tuple[int, Any]] = []
        self.declared_outputs: list[tuple[int, Any]] = []

    @property
    def outputs(self) -> list[Value]:
        return list(filter(None, self.sink.inputs))

    def nodes(self) -> list[Node]:
        """Return the nodes in an order in which they can run: the file's, as far as it allows."""
        if self._sorted_after is not _Edits.latest:
            latest = _Edits.latest
            self._order = _sorted([*filter(Node.is_read, self._order), self.sink])[:-1]
            self._sorted_after = latest
        return self._order.copy()

    def with_subgraphs(self) -> list[Graph]:
        """Return the graphs within this one, at any depth, each before the one that holds it."""
        inner = (graph for node in self.nodes() for graph in node.subgraphs)
        return [*(each for graph in inner for each in graph.with_subgraphs()), self]

    def has(self, *ops: str) -> bool:
        """A pass asks this before it builds a large pattern."""
        return any(node.op in ops for node in self.nodes())

    def each(self, *ops: str) -> Iterator[Node]:
        """Yield the nodes, or those of some kinds, but none that an edit has removed meanwhile."""
        return (node for node in self.nodes() if (not ops or node.op in ops) and node.is_read())


def _sorted(roots: list[Node]) -> list[Node]:
    """Return the roots in their order, each after the nodes that it depends on."""
    ordered: dict[Node, None] = {}
    for root in roots:
        path = [(root, iter(root.inputs))]
        while path:
            for value in path[-1][1]:
                if value and (node := value.producer) and node not in ordered:
                    path.append((node, iter(node.inputs)))
                    break
            else:
                ordered[path.pop()[0]] = None
    return list(ordered)


def copy_nodes(nodes: Iterable[Node], copies: dict[Value, Value]) -> None:
    """Copy ordered nodes onto the inputs that `copies` gives. It gains their outputs."""
    for node in nodes:
        inputs = [
            value and (copies.get(value) or constant(value.constant)) for value in node.inputs
        ]
        twin = Node(node.op, inputs, len(node.outputs))
        for name, attribute in node.attributes.items():
            twin.attributes[name] = (
                _copied(attribute) if isinstance(attribute, Graph) else attribute
            )
        twin.version, twin.captures, twin.origins = node.version, node.captures, node.origins
        twin.unfused = node.unfused
        for old, new in zip(node.outputs, twin.outputs, strict=True):
            new.name, new.dtype, new.shape = old.name, old.dtype, old.shape
            copies[old] = new


def _copied(graph: Graph) -> Graph:
    twin = extract(graph.nodes(), graph.inputs, graph.outputs)
    twin.declared_inputs, twin.declared_outputs = graph.declared_inputs, graph.declared_outputs
    return twin


def extract(
    nodes: Sequence[Node], inputs: Sequence[Value | None], outputs: Sequence[Value]
) -> Graph:
    """Return a copy of nodes, which come in order and read only `inputs` and constants."""
    parameters = [Value() for _ in inputs]
    copies = {value: each for value, each in zip(inputs, parameters, strict=True) if value}
    copy_nodes(nodes, copies)
    return Graph(parameters, [copies.get(value) or constant(value.constant) for value in outputs])
