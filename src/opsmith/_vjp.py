"""Vector-Jacobian products. Each operator's rule lives beside the operator, and registers here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from opsmith._convert import to_array
from opsmith._typing import Array, Operand

if TYPE_CHECKING:
    from inspect import Signature

# From the first result's gradient, in its shape and dtype, to the wanted inputs' gradients by name.
Backward: TypeAlias = Callable[[Array], Mapping[str, Array | None]]
# Takes every argument by name, and the names whose gradients are wanted. Runs the forward pass.
Rule: TypeAlias = Callable[[dict[str, Any], frozenset[str]], tuple[Any, Backward]]
Pullback: TypeAlias = Callable[[Operand], tuple[Array | None, ...]]

_Rule = TypeVar("_Rule", bound=Rule)


class _Entry(NamedTuple):
    rule: Rule
    differentiable: tuple[str, ...]


_RULES: dict[Callable[..., Any], _Entry] = {}
_SIGNATURES: dict[Callable[..., Any], Signature] = {}


def gradient_of(op: Callable[..., Any], *differentiable: str) -> Callable[[_Rule], _Rule]:
    """Register a rule. The named arguments reach it as NumPy arrays, or as None."""

    def register(rule: _Rule) -> _Rule:
        _RULES[op] = _Entry(rule, differentiable)
        return rule

    return register


def vjp(
    op: Callable[..., Any], *args: Any, argnums: int | Iterable[int] | None = None, **kwargs: Any
) -> tuple[Any, Pullback]:
    """Run `op(*args, **kwargs)` once, and return its result and a pullback.

    `pullback(grad)` takes the gradient of the first result, and returns a tuple with an entry for
    each positional argument: its gradient, in its shape and dtype, or None if it has none or
    `argnums` left it out. Neither the inputs nor the result may change in between.

    >>> from opsmith import npx
    >>> y, pullback = vjp(npx.fully_connected, [[1.0, 2.0]], [[3.0, 4.0]])
    >>> pullback([[1.0]])
    (array([[3., 4.]]), array([[1., 2.]]))
    """
    operator = getattr(op, "__name__", repr(op))
    if not callable(op) or op not in _RULES:
        raise TypeError(f"vjp: {operator} has no gradient")
    rule, differentiable = _RULES[op]
    arguments = _bind(op, args, kwargs)
    positional = list(arguments)[: len(args)]
    if arguments.get("out") is not None:
        raise TypeError(f"vjp: {operator} takes no out here, as it might overwrite an input")
    for name in differentiable:
        if arguments[name] is None:
            continue
        if name in kwargs:
            raise TypeError(f"vjp: pass {operator}'s {name} by position, to receive its gradient")
        arguments[name] = to_array(arguments[name], operator, name)

    floats = {
        name
        for name in differentiable
        if arguments[name] is not None and arguments[name].dtype.kind == "f"
    }
    wanted = frozenset(
        floats if argnums is None else _chosen(argnums, positional, floats, operator)
    )
    result, backward = rule(arguments, wanted)
    first = result[0] if isinstance(result, tuple) else result
    if not floats:
        raise TypeError(f"vjp: {operator} has no gradient, as {differentiable[0]} holds no floats")

    def pullback(grad: Operand) -> tuple[Array | None, ...]:
        array = to_array(grad, operator, "grad")
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{operator}: grad must hold real numbers, got {array.dtype}")
        if array.shape != first.shape:
            raise ValueError(
                f"{operator}: grad must have the result's shape {first.shape}, got {array.shape}"
            )
        gradients = backward(array.astype(first.dtype, copy=False)) if wanted else {}
        return tuple(
            _like(gradients[name], arguments[name]) if name in wanted else None
            for name in positional
        )

    return result, pullback


def _bind(op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    if op not in _SIGNATURES:
        from inspect import signature  # Slow to import, and only gradients need it.

        _SIGNATURES[op] = signature(op)
    try:
        bound = _SIGNATURES[op].bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{op.__name__}: {error}") from None
    bound.apply_defaults()
    return bound.arguments


def _chosen(argnums: object, positional: list[str], floats: set[str], operator: str) -> set[str]:
    names = set()
    for number in argnums if isinstance(argnums, Iterable) else [argnums]:
        if not isinstance(number, int | np.integer) or isinstance(number, bool):
            raise TypeError(f"vjp: argnums must be an integer or integers, got {argnums!r}")
        if not 0 <= number < len(positional):
            raise ValueError(
                f"vjp: argnums has {number}, but {len(positional)} arguments came by position"
            )
        if positional[number] not in floats:
            raise TypeError(
                f"vjp: {operator} has no gradient for {positional[number]}, argument {number}"
            )
        names.add(positional[number])
    return names


def _like(gradient: Array | None, argument: Array) -> Array | None:
    return None if gradient is None else gradient.astype(argument.dtype.type, copy=False)
