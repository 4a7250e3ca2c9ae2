"""A graph as a list of calls over numbered slots."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

from opsmith.onnx._ir.graph import Graph, Node, Value
from opsmith.onnx._running.registry import Function, function_for

# A failure of one of these kinds keeps its kind as it gains the node's name.
_ERRORS = (NotImplementedError, TypeError, IndexError, ValueError, MemoryError)
_MOST_NAMED = 8


class Step(NamedTuple):
    function: Function
    fetch: Callable[[list[Any]], Sequence[Any]]  # From the slots to the function's arguments.
    target: int | slice
    spent: tuple[int, ...]  # The slots that no later step reads.
    op: str
    origins: tuple[str, ...]


# While a run is profiled, this gives the steps to take in place of a program's own.
WATCHER: ContextVar[Callable[[Program], list[Step]] | None] = ContextVar("watcher", default=None)


class Program:
    """It holds no state of a run, so any number of threads may call it at once."""

    def __init__(self, graph: Graph, is_unfused: bool = False) -> None:
        self.is_unfused = is_unfused  # It runs where a fused step cannot.
        nodes = graph.nodes()
        made = [*graph.inputs, *(output for node in nodes for output in node.outputs)]
        read = (value for node in [*nodes, graph.sink] for value in node.inputs)
        slots = {value: slot for slot, value in enumerate(dict.fromkeys([*made, *read]))}
        # A run starts from its inputs, followed by these.
        self._rest = [value and value.constant for value in slots][len(graph.inputs) :]
        self._fetch_outputs = _fetcher([slots[value] for value in graph.outputs])

        last_use = {
            value: node for node in [*nodes, graph.sink] for value in [*node.inputs, *node.outputs]
        }
        self.steps = [_step(node, slots, last_use) for node in nodes]

    @property
    def steps(self) -> list[Step]:
        return list(map(Step._make, self._steps))

    @steps.setter
    def steps(self, steps: list[Step]) -> None:
        # Python unpacks a plain tuple several times as fast as a named one.
        self._steps: list[Any] = list(map(tuple, steps))

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        slots, watcher = [*inputs, *self._rest], WATCHER.get()
        steps = watcher(self) if watcher else self._steps
        try:
            for function, fetch, target, spent, op, origins in steps:  # noqa: B007
                slots[target] = function(*fetch(slots))
                for slot in spent:
                    slots[slot] = None
        except Exception as error:
            raise blame(error, op, origins) from error
        return self._fetch_outputs(slots)


def deferred(graph: Graph, is_unfused: bool = False) -> Callable[[], Program]:
    """Return what builds the program when it is first wanted: a branch may never run."""
    held: list[Graph | Program] = [graph]

    @cache
    def program() -> Program:
        # Threads that race here each build a program, and any of those will do.
        source = held[0]
        built = held[0] = Program(source, is_unfused) if isinstance(source, Graph) else source
        return built

    return program


def blame(error: Exception, op: str, origins: Sequence[str]) -> Exception:
    """Return an error like this one that names the node."""
    kind = next((kind for kind in _ERRORS if isinstance(error, kind)), RuntimeError)
    named = ", ".join(origins[:_MOST_NAMED]) or op
    if len(origins) > _MOST_NAMED:
        named += f" and {len(origins) - _MOST_NAMED} more"
    return kind(f"node {named}: {error}")


def build(node: Node) -> Function:
    """Return the node's function, which gives a tuple just if the node has several outputs."""
    try:
        function = function_for(node)
    except Exception as error:
        raise blame(error, node.op, node.origins) from error
    if node.unfused:
        function = _or_unfused(function, node.unfused)
    return function if len(node.outputs) == 1 else _counted(function, len(node.outputs))


def _step(node: Node, slots: dict[Value | None, int], last_use: dict[Value | None, Node]) -> Step:
    first, count = slots[node.output], len(node.outputs)
    used = dict.fromkeys([*node.inputs, *node.outputs])
    spent = [value for value in used if value and value.producer and last_use[value] is node]
    return Step(
        build(node),
        _fetcher([slots[value] for value in node.inputs]),
        first if count == 1 else slice(first, first + count),
        tuple(slots[value] for value in spent),
        node.op,
        node.origins,
    )


def _fetcher(slots: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


def _counted(function: Function, count: int) -> Function:
    def counted(*inputs: Any) -> tuple[Any, ...]:
        results = function(*inputs)
        if type(results) is not tuple or len(results) < count:
            raise ValueError(f"it has fewer results than the {count} that the model names")
        return results[:count]

    return counted


def _or_unfused(fused: Function, unfused: Graph) -> Function:
    program = deferred(unfused, is_unfused=True)

    def either(*inputs: Any) -> Any:
        result = fused(*inputs)
        if result is not NotImplemented:
            return result
        results = tuple(program()(*inputs))
        return results if len(results) > 1 else results[0]

    return either
