"""Turns every spelling of an activation into `opsmith.Activation`, which an epilogue can take.

Nodes that make a function of one value are brought to a normal form, and compared with each
activation's. So no exporter's order or bracketing has to be listed.
"""

from __future__ import annotations

from collections.abc import Iterator

from opsmith.onnx._ir.graph import Graph, Node, Value, fuse
from opsmith.onnx._passes.formulas import Part, Term, formula_of
from opsmith.onnx._passes.normal_form import (
    ACTIVATIONS,
    OPERATIONS,
    Form,
    UnknownFormError,
    X,
    form_of,
)

_MOST_NODES = 14
# How far a constant may be from the true one, by its size in bytes. Some sources give six digits.
_TOLERANCES = {2: 1e-3, 4: 4e-6, 8: 1e-14}
_FORMS = {kind: activation(X) for kind, activation in ACTIVATIONS.items()}
_ARITHMETIC = frozenset({"Add", "Div", "Mul", "Sub"})  # No activation is made of these alone.
_WITH_BIAS = {"com.microsoft.BiasGelu": "gelu", "com.microsoft.FastGelu": "gelu_tanh"}


def fuse_activations(graph: Graph) -> None:
    """The latest node comes first, so that SiLU is found before the sigmoid inside it."""
    nodes = graph.nodes()
    places = {node: place for place, node in enumerate(nodes)}
    formulas = {node: term for node in nodes if node.op != "Cast" and (term := formula_of(node))}
    for last in reversed(formulas):
        if not last.is_read():
            continue
        if last.op in _WITH_BIAS and last.input(1):
            _split_bias(last)
            continue
        for x, parts in reversed(list(_functions_of_one_value(last, formulas, places))):
            if kind := _kind(x, parts, formulas):
                fuse(parts, Node("opsmith.Activation", [x], kind=kind))
                break


def _split_bias(node: Node) -> None:
    """A product can then take both."""
    total = Node("Add", node.inputs)
    total.origins = node.origins
    total.output.dtype, total.output.shape = node.output.dtype, node.output.shape
    fuse([node], Node("opsmith.Activation", total.outputs, kind=_WITH_BIAS[node.op]))


def _functions_of_one_value(
    last: Node, formulas: dict[Node, Term], places: dict[Node, int]
) -> Iterator[tuple[Value, list[Node]]]:
    """Yield ever longer runs of nodes that end at `last`, read one value, and feed no others."""
    parts: list[Node] = []
    loose: set[Value] = set()
    node: Node | None = last
    while node and node in formulas and len(parts) < _MOST_NODES:
        if parts and any(reader not in parts for reader in node.output.readers):
            return
        parts.insert(0, node)
        loose.discard(node.output)
        loose.update(value for value in node.inputs if value and value.constant is None)
        if len(loose) == 1:
            yield next(iter(loose)), parts.copy()
        producers = [value.producer for value in loose if value.producer]
        node = max(producers, key=places.__getitem__, default=None)


def _kind(x: Value, parts: list[Node], formulas: dict[Node, Term]) -> str | None:
    if all(node.op in _ARITHMETIC for node in parts):
        return None
    forms = {x: X}
    try:
        for node in parts:
            forms[node.output] = _normalise(formulas[node], forms)
    except UnknownFormError:
        return None
    # A Pow's exponent has a dtype of its own.
    read = [value for node in parts if node.op != "Pow" for value in filter(None, node.inputs)]
    size = next((value.dtype.itemsize for value in (x, *read) if value.dtype is not None), 4)
    found, tolerance = forms[parts[-1].output], _TOLERANCES.get(size, 0)
    return next((kind for kind, form in _FORMS.items() if found.is_close(form, tolerance)), None)


def _normalise(part: Part, forms: dict[Value, Form]) -> Form:
    if not isinstance(part, Term | Value):
        return form_of(part)
    if isinstance(part, Value) and part in forms:
        return forms[part]
    if isinstance(part, Term) and part.operation in OPERATIONS:
        return OPERATIONS[part.operation](*(_normalise(each, forms) for each in part.arguments))
    raise UnknownFormError
