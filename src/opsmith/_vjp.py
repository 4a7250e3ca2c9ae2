"""Vector-Jacobian products. Each operator's rule lives beside the operator, and registers here."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from opsmith._convert import is_integer, to_array
from opsmith._lazy import has_dask, is_dask_array
from opsmith._typing import Array, Operand

# From the first result's gradient, in its shape and dtype, to the wanted inputs' gradients by name.
Backward: TypeAlias = Callable[[Array], Mapping[str, Array | None]]
# Takes every argument by name, and the names whose gradients are wanted. Runs the forward pass.
Rule: TypeAlias = Callable[[dict[str, Any], frozenset[str]], tuple[Any, Backward]]
Pullback: TypeAlias = Callable[[Operand], tuple[Array | None, ...]]

_Rule = TypeVar("_Rule", bound=Rule)


class _Entry(NamedTuple):
    rule: Rule
    differentiable: tuple[str, ...]


class _Parameters(NamedTuple):
    positional: tuple[str, ...]
    names: frozenset[str]
    defaults: dict[str, Any]


_RULES: dict[Callable[..., Any], _Entry] = {}
# Arrays with no gradient, which are too large to copy as options are, or are updated in place.
_OTHER_INPUTS = ("data", "index", "mask", "length", "running_mean", "running_var")
_MUTABLE = (list, np.ndarray)


def gradient_of(op: Callable[..., Any], *differentiable: str) -> Callable[[_Rule], _Rule]:
    """Register a rule. The named arguments reach it as NumPy arrays, or as None.

    A rule whose gradient reads the result must make that read-only.
    """

    def register(rule: _Rule) -> _Rule:
        _RULES[op] = _Entry(rule, differentiable)
        return rule

    return register


def share_rule(op: Callable[..., Any], wrapper: Callable[..., Any]) -> None:
    """Let `vjp` take a wrapper that has the operator's name and signature."""
    if op in _RULES:
        _RULES[wrapper] = _RULES[op]


def vjp(
    op: Callable[..., Any], *args: Any, argnums: int | Iterable[int] | None = None, **kwargs: Any
) -> tuple[Any, Pullback]:
    """Run `op(*args, **kwargs)` once, and return its result and a pullback.

    `pullback(grad)` takes the gradient of the first result, and returns a tuple with an entry for
    each positional argument: its gradient, in its shape and dtype, or None if it has none or
    `argnums` left it out. It may be called many times. The inputs must not change in between.
    Where it reads the result, as for the softmaxes and pooling, that is read-only.

    Args:
        op: An operator of `opsmith.npx` or `opsmith.autograd.npx`.
        args: Its arguments. Every array that has a gradient must be among these.
        argnums: The positions whose gradients are wanted. By default, all that have one.
        kwargs: Its options.

    >>> from opsmith import npx
    >>> y, pullback = vjp(npx.fully_connected, [[1.0, 2.0]], [[3.0, 4.0]])
    >>> pullback([[1.0]])
    (array([[3., 4.]]), array([[1., 2.]]))
    """
    if not (differentiable := differentiable_names(op)):
        raise TypeError(
            f"vjp: {getattr(op, '__name__', repr(op))} has no gradient; "
            "op must be a differentiable operator of opsmith.npx"
        )
    arguments = bind(op, args, kwargs)
    for name in differentiable:
        if kwargs.get(name) is not None:
            raise TypeError(f"vjp: pass {op.__name__}'s {name} by position, to get its gradient")
    positional = _parameters(op).positional[: len(args)]
    chosen = None if argnums is None else _chosen(argnums, positional)
    return differentiate(op, arguments, chosen, positional)


def differentiable_names(op: object) -> tuple[str, ...]:
    """Return the parameters that have a gradient; none, for what has no rule."""
    try:
        return _RULES[op].differentiable  # type: ignore[index]
    except (KeyError, TypeError, ValueError):
        return ()


def bind(op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return every argument by name. `Signature.bind` would cost several small calls."""
    positional, names, defaults = _parameters(op)
    given = dict(zip(positional, args, strict=False), **kwargs)
    arguments = defaults | given
    if len(given) != len(args) + len(kwargs) or arguments.keys() != names:
        op(*args, **kwargs)  # It cannot start, and raises Python's own TypeError.
    return arguments


def differentiate(
    op: Callable[..., Any],
    arguments: dict[str, Any],
    chosen: Collection[str] | None,
    listed: Collection[str],
) -> tuple[Any, Pullback]:
    """`vjp` by names: the pullback has an entry for each of `listed`, and computes `chosen`."""
    rule, differentiable = _RULES[op]
    operator = op.__name__
    if arguments.get("out") is not None:
        raise TypeError(f"{operator}: out cannot go with a gradient, which needs the inputs intact")
    if has_dask():
        _refuse_dask(operator, arguments)
    dtypes = {}
    for name in differentiable:
        if (array := arguments[name]) is None:
            continue
        if type(array) is not np.ndarray:
            array = arguments[name] = to_array(array, operator, name)
        dtypes[name] = array.dtype
    # Before the forward pass, so that a refusal moves no statistics and draws no numbers.
    wanted = _wanted(operator, dtypes, chosen, differentiable)

    for name, value in arguments.items():
        # The pullback reads the options again, by when the caller may have reused the list.
        if isinstance(value, _MUTABLE) and name not in dtypes and name not in _OTHER_INPUTS:
            arguments[name] = value.copy()

    result, backward = rule(arguments, wanted)
    first = result[0] if isinstance(result, tuple) else result
    shape, dtype = first.shape, first.dtype

    def pullback(grad: Operand) -> tuple[Array | None, ...]:
        array = grad if type(grad) is np.ndarray else to_array(grad, operator, "grad")
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{operator}: grad must hold real numbers, got {array.dtype}")
        if array.shape != shape:
            raise ValueError(
                f"{operator}: grad must have the result's shape {shape}, got {array.shape}"
            )
        try:
            gradients = backward(array.astype(dtype, "C", copy=False)) if wanted else {}
        except MemoryError as error:  # It would name another operator, which the rule calls.
            raise MemoryError(f"{operator}: no memory for the gradient ({error})") from error
        return tuple(
            [_cast(gradients[name], dtypes[name]) if name in wanted else None for name in listed]
        )

    return result, pullback


@cache
def _parameters(op: Callable[..., Any]) -> _Parameters:
    from inspect import signature  # Slow to import, and only gradients need it.

    parameters = signature(op).parameters
    return _Parameters(
        tuple(name for name, each in parameters.items() if each.kind != each.KEYWORD_ONLY),
        frozenset(parameters),
        {name: each.default for name, each in parameters.items() if each.default is not each.empty},
    )


def _refuse_dask(operator: str, arguments: dict[str, Any]) -> None:
    for name, value in arguments.items():
        if value is not None and type(value) is not np.ndarray and is_dask_array(value):
            raise TypeError(
                f"{operator}: {name} is a Dask array, and gradients have no lazy form; "
                f"pass {name}.compute(), or take them of one block at a time"
            )


def _chosen(argnums: Any, positional: tuple[str, ...]) -> list[str]:
    names = []
    for number in argnums if np.iterable(argnums) else [argnums]:
        if not is_integer(number):
            raise TypeError(f"vjp: argnums must be an integer or integers, got {argnums!r}")
        if not 0 <= number < len(positional):
            raise ValueError(
                f"vjp: argnums has {number}, but {len(positional)} arguments came by position"
            )
        names.append(positional[number])
    return names


def _wanted(
    operator: str,
    dtypes: dict[str, np.dtype[Any]],
    chosen: Collection[str] | None,
    differentiable: tuple[str, ...],
) -> frozenset[str]:
    if chosen is None:
        if floats := [name for name, dtype in dtypes.items() if dtype.kind == "f"]:
            return frozenset(floats)
        chosen = differentiable[:1]
    for name in chosen:
        if name not in differentiable:
            raise TypeError(
                f"{operator}: {name} has no gradient; only {', '.join(differentiable)} can have one"
            )
        # A bias of None simply has none, but the operator's main input cannot be absent.
        if name not in dtypes and name == differentiable[0]:
            raise TypeError(f"{operator}: {name} must be an array, got None")
        if name in dtypes and dtypes[name].kind != "f":
            raise TypeError(
                f"{operator}: {name} must hold floats to have a gradient, got {dtypes[name]}"
            )
    return frozenset(dtypes.keys() & chosen)


def _cast(gradient: Array | None, dtype: np.dtype[Any]) -> Array | None:
    return None if gradient is None else gradient.astype(dtype.type, copy=False)
