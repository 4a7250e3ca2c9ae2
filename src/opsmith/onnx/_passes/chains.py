"""Joins the elementwise nodes on float32 that are left, so that each group passes memory once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Graph, Node, Value, replace
from opsmith.onnx._nodes.chains import MAX_OPERANDS, MAX_RESULTS, MAX_ROWS, OPERATIONS
from opsmith.onnx._passes.formulas import COMPARISONS, LOGIC, Part, Term, formula_of, parts_of

_FLOAT32 = np.dtype(np.float32)
_CODES = {name: code for code, name in enumerate(OPERATIONS)}


def fuse_chains(graph: Graph) -> None:
    """Each chain grows back from its last node, and takes that node's place in the order."""
    nodes = graph.nodes()
    places = {node: place for place, node in enumerate([*nodes, graph.sink])}
    formulas = {
        node: formula for node in nodes if (formula := formula_of(node)) and _is_on_float32(node)
    }
    for last in reversed(nodes):
        if last in formulas and last.op not in COMPARISONS and last.op not in LOGIC:
            members, results = _grow(last, formulas, places)
            writer = _Writer({node.output: formulas.pop(node) for node in members})
            program = writer.write(results)
            chain = Node("opsmith.Chain", writer.operands, len(results), program=program)
            places[chain] = places[last]
            chain.origins = tuple(dict.fromkeys(name for node in members for name in node.origins))
            for old, new in reversed(list(zip(results, chain.outputs, strict=True))):
                replace(old, new)


def _is_on_float32(node: Node) -> bool:
    """Notes the result's dtype too, which the facts may have lost at a node that they lack."""
    data = list(filter(None, node.inputs))
    if node.op in LOGIC:
        return True
    if node.op == "Cast":
        return data[0].dtype is not None and data[0].dtype.kind == "b"
    data = data[1:] if node.op == "Where" else data[:1] if node.op == "Pow" else data
    if node.op not in COMPARISONS:
        data.append(node.output)
    if {value.dtype for value in data} - {None} != {_FLOAT32}:
        return False
    if node.op not in COMPARISONS:
        node.output.dtype = _FLOAT32
    return True


def _grow(
    last: Node, formulas: dict[Node, Term], places: dict[Node, int]
) -> tuple[list[Node], list[Value]]:
    """Return the chain's nodes and its results, both in order."""
    members, results = [last], [last.output]
    waiting = {value.producer for value in last.inputs if value and value.producer}
    while waiting:
        # The latest comes first, so that whether its readers are members is settled.
        node = max(waiting, key=places.__getitem__)
        waiting.remove(node)
        if node not in formulas:
            continue
        value = node.output
        # It may have thousands of readers, so neither test lists them.
        is_result = any(reader not in members for reader in value.readers)
        outside = (reader for reader in value.readers if reader not in members)
        # A reader that no output depends on has no place.
        if is_result and not (
            len(results) < MAX_RESULTS
            and value.dtype == _FLOAT32
            and value.shape is not None
            and value.shape == last.output.shape
            and all(places.get(reader, len(places)) > places[last] for reader in outside)
        ):
            continue
        joined = [*members, node]
        if _fits([formulas[each] for each in joined], {each.output for each in joined}):
            members = joined
            results += [value] if is_result else []
            waiting |= {each.producer for each in node.inputs if each and each.producer}
    return members[::-1], results[::-1]


def _fits(formulas: list[Term], inner: set[Value]) -> bool:
    parts = {_key(part) for formula in formulas for part in parts_of(formula)} - inner
    operands = sum(isinstance(part, Value) for part in parts)
    return len(parts) <= MAX_ROWS and operands <= MAX_OPERANDS


def _key(part: Part) -> Hashable:
    """0.0 and -0.0 are equal, but not the same."""
    return part if isinstance(part, Term | Value) else float(part).hex()


class _Writer:
    """Turns the formulas of some values into a program."""

    def __init__(self, formulas: dict[Value, Term]) -> None:
        self.operands: list[Value] = []
        self._formulas = formulas
        self._rows: list[list[int]] = []
        self._row_of: dict[Hashable, int] = {}
        parts = {part for formula in formulas.values() for part in parts_of(formula)}
        terms = [part for part in parts if isinstance(part, Term)]
        self._reads = Counter(self._resolve(each) for term in terms for each in term.arguments)

    def write(self, results: list[Value]) -> Array:
        self._reads.update(self._formulas[value] for value in results)
        for value in results:
            self._rows[self._row(value)][-1] = 1
        return np.array(self._rows, np.int32)

    def _resolve(self, part: Part) -> Part:
        return self._formulas.get(part, part) if isinstance(part, Value) else part

    def _row(self, part: Part) -> int:
        part = self._resolve(part)
        if _key(part) not in self._row_of:
            operation, fields = self._spell(part)
            self._row_of[_key(part)] = len(self._rows)
            self._rows.append([_CODES[operation], *fields, *[0] * (4 - len(fields))])
        return self._row_of[_key(part)]

    def _spell(self, part: Part) -> tuple[str, list[int]]:
        if isinstance(part, Value):
            self.operands.append(part)
            return "operand", [len(self.operands) - 1]
        if not isinstance(part, Term):
            return "constant", [int(np.float32(part).view(np.int32))]
        arguments = [self._resolve(each) for each in part.arguments]
        for first, second in (arguments, arguments[::-1]) if part.operation == "add" else ():
            if isinstance(first, Term) and (first.operation, self._reads[first]) == ("multiply", 1):
                return "multiply_add", [self._row(each) for each in (*first.arguments, second)]
        return part.operation, [self._row(each) for each in arguments]
