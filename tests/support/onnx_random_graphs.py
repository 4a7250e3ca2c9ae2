"""Random ONNX graphs, drawn from the motifs that passes rewrite, with several feeds for each.

Each node runs on every feed as it is added, so a motif can be bold: one that fails is taken back.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from opsmith.onnx._ir.graph import Node, Value
from opsmith.onnx._running.context import RunContext
from opsmith.onnx._running.program import build

OPSET, FEEDS, END = 21, 3, 2**63 - 1
_LARGEST, _MOST_ELEMENTS = 40, 20_000  # Larger numbers would magnify rounding.


class Tensor:
    """A value's name, and what it is on each feed."""

    def __init__(self, name, arrays):
        self.name, self.arrays, self.rank = name, arrays, arrays[0].ndim

    def size(self, axis):
        """Raise ValueError unless the feeds agree on it."""
        [size] = {array.shape[axis] for array in self.arrays}
        return size


class Builder:
    def __init__(self, random):
        self.random, self.numbers = random, np.random.default_rng(random.randrange(2**32))
        self.nodes, self.weights, self.inputs, self.floats = [], [], [], []
        self.feeds = [{} for _ in range(FEEDS)]
        self._names = (f"v{number}" for number in range(10**6))
        self._context = RunContext()

    def pick(self, *choices):
        return self.random.choice(choices)

    def maybe(self, share=0.5):
        return self.random.random() < share

    def input(self, shapes):
        name = next(self._names)
        arrays = [np.asarray(self.numbers.standard_normal(shape), "f") for shape in shapes]
        # All unknown sizes have one name, which proves nothing.
        declared = [
            sizes[0] if len(set(sizes)) == 1 and self.maybe(0.8) else "n"
            for sizes in zip(*shapes, strict=True)
        ]
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, declared))
        for feed, array in zip(self.feeds, arrays, strict=True):
            feed[name] = array
        return Tensor(name, arrays)

    def constant(self, content):
        """A Python float is a float32."""
        array = np.asarray(content, "f" if isinstance(content, float) else None)
        array = array.astype(np.int64) if isinstance(content, list) and not content else array
        self.weights.append(numpy_helper.from_array(array, next(self._names)))
        return Tensor(self.weights[-1].name, [array] * FEEDS)

    def weight(self, *shape, scale=1.0, shift=0.0):
        return self.constant(np.asarray(self.numbers.uniform(-1, 1, shape) * scale + shift, "f"))

    def __getattr__(self, op):
        """`builder.Add(x, 1.0)` adds a node."""
        return lambda *inputs, outputs=1, **attributes: self._add(op, inputs, outputs, attributes)

    def _add(self, op, inputs, count, attributes):
        inputs = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs]
        node = Node(op, [x and Value() for x in inputs], count, **attributes)
        node.version = OPSET
        function, rows = build(node), []
        for feed in range(FEEDS):
            results = self._context.run(function, *[x and x.arrays[feed] for x in inputs])
            rows.append([np.asarray(each) for each in (results if count > 1 else [results])])
        made = [Tensor(next(self._names), column) for column in zip(*rows, strict=True)]
        for name, content in attributes.items():
            if isinstance(content, np.ndarray):
                attributes[name] = numpy_helper.from_array(content)
        names = [x.name if x else "" for x in inputs]
        self.nodes.append(helper.make_node(op, names, [each.name for each in made], **attributes))
        self.floats += filter(_is_tame, made)
        return made if count > 1 else made[0]

    def subgraph(self, motif, x, inputs=(), before=()):
        """Return a motif's result, and its nodes as a graph that also gives `before`."""
        outer = self.nodes, self.floats
        self.nodes, self.floats = [], self.floats.copy()
        try:
            result = self.Identity(motif(self, x))
            outputs = [helper.make_empty_tensor_value_info(n) for n in [*before, result.name]]
            parameters = list(map(helper.make_empty_tensor_value_info, inputs))
            return result, helper.make_graph(self.nodes, "inner", parameters, outputs)
        finally:
            self.nodes, self.floats = outer

    def control(self, op, inputs, arrays, **attributes):
        result = Tensor(next(self._names), arrays)
        self.nodes.append(helper.make_node(op, inputs, [result.name], **attributes))
        return result

    def renamed(self, x):
        return Tensor(next(self._names), x.arrays)


def _is_tame(x):
    return len({array.ndim for array in x.arrays}) == 1 and all(
        array.dtype == np.float32 and array.size < _MOST_ELEMENTS and np.all(abs(array) < _LARGEST)
        for array in x.arrays
    )


def random_model(random, motifs):
    """Return a model's bytes, and its feeds."""
    g = Builder(random)
    sizes = [0, 1, 2, 3] if g.maybe(0.15) else [1, 2, 3]

    def varying(*choices):
        return [g.pick(*choices) for _ in range(FEEDS)] if g.maybe(0.7) else [choices[-1]] * FEEDS

    width = [g.pick(4, 8, 12, 16, 24)] * FEEDS
    tokens = [varying(*sizes), varying(*sizes, 8, 5), width]
    image = [varying(*sizes[:-1]), width, varying(1, 4, 7, 6), varying(3, 5, 6)]
    x = g.input(list(zip(*g.pick(tokens, tokens, image, image, tokens[1:]), strict=True)))
    g.floats.append(x)
    wanted = random.randint(1, 6)
    for _ in range(20):
        counts = len(g.nodes), len(g.floats)
        try:
            result = g.pick(*motifs)(g, x if g.maybe(0.85) else g.pick(*g.floats))
        except (ValueError, IndexError, ZeroDivisionError):
            result = None
        if result and _is_tame(result):
            x, wanted = result, wanted - 1
        else:
            del g.nodes[counts[0] :], g.floats[counts[1] :]
        if not wanted:
            break

    names = [x.name, *[g.pick(*g.floats).name for _ in range(g.pick(0, 0, 1, 2))]]
    outputs = list(map(helper.make_empty_tensor_value_info, dict.fromkeys(names)))
    graph = helper.make_graph(g.nodes, "random", g.inputs, outputs, g.weights)
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)
    return proto.SerializeToString(), g.feeds
