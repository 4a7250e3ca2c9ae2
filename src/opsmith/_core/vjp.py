"""Vector-Jacobian products, by the rule that each operator declares."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.convert import is_integer, refuse_other_kinds, to_array
from opsmith._core.declaration import Forward, Gradient, Operator, Wanted, record_of
from opsmith._core.dispatch import is_cpu
from opsmith._core.dtypes import as_floats, is_bfloat16, kind_of
from opsmith._core.weights import Weight

Pullback: TypeAlias = Callable[..., tuple[Array | None, ...]]

_MUTABLE = (list, np.ndarray)


def vjp(
    op: Callable[..., Any], *args: Any, argnums: int | Iterable[int] | None = None, **kwargs: Any
) -> tuple[Any, Pullback]:
    """Run `op(*args, **kwargs)` once, and return its result and a pullback.

    `pullback(grad)` takes the gradient of the first result, and returns a tuple with an entry for
    each positional argument: its gradient, in its shape and dtype, or None if it has none or
    `argnums` left it out. It may be called many times. The inputs must not change in between.
    Where it reads the result, as for the softmaxes and pooling, that is read-only. A prepared
    `Weight` is a constant: gradients flow through it, and its own is None. The last states of
    `rnn` have gradients too: `pullback(grad, result=1)` takes that of the second result.

    Args:
        op: An operator of `opsmith.npx` or `opsmith.autograd.npx`.
        args: Its arguments. Every array that has a gradient must be among these, except that
            the mask of `attention` may be named, and is then a constant.
        argnums: The positions whose gradients are wanted. By default, all that have one.
        kwargs: Its options. A layer's `residual` is a constant here; `opsmith.autograd` traces it.

    >>> from opsmith import npx
    >>> y, pullback = vjp(npx.fully_connected, [[1.0, 2.0]], [[3.0, 4.0]])
    >>> pullback([[1.0]])
    (array([[3., 4.]]), array([[1., 2.]]))
    """
    record = record_of(op)
    if record is None or not record.differentiable:
        raise TypeError(
            f"vjp: {getattr(op, '__name__', repr(op))} has no gradient; "
            "op must be a differentiable operator of opsmith.npx"
        )
    arguments = record.bind(args, kwargs)
    assert isinstance(record.gradient, Gradient)
    for name in record.differentiable_by_position:
        if name in record.gradient.may_be_named:
            continue
        if kwargs.get(name) is not None and type(kwargs[name]) is not Weight:
            raise TypeError(f"vjp: pass {record.name}'s {name} by position, to get its gradient")
    positional = record.signature.names[: len(args)]
    chosen = None if argnums is None else _chosen(argnums, positional)
    return differentiate(record, arguments, chosen, positional)


def differentiate(
    record: Operator, arguments: Arguments, chosen: Collection[str] | None, listed: Collection[str]
) -> tuple[Any, Pullback]:
    """`vjp` by names: the pullback has an entry for each of `listed`, and computes `chosen`."""
    assert isinstance(record.gradient, Gradient)
    operator, differentiable = record.name, record.gradient.of
    if arguments.get("out") is not None:
        raise TypeError(f"{operator}: out cannot go with a gradient, which needs the inputs intact")
    if not is_cpu(device := arguments.get("device")):
        raise RuntimeError(f"{operator}: gradients run only on the CPU, but device is {device!r}")
    weights: dict[str, Weight] = {}
    for name in record.operands:
        if (array := arguments[name]) is not None and type(array) is not np.ndarray:
            weights = record.weights_in(arguments)
            if name not in weights:
                refuse_other_kinds(array, operator, name)
    dtypes = {}
    for name in differentiable:
        if (array := arguments[name]) is None:
            continue
        if type(array) is not np.ndarray and name not in weights:
            array = arguments[name] = to_array(array, operator, name)
        if name in listed or name in weights:
            dtypes[name] = array.dtype
    # Before the forward pass, so that a refusal moves no statistics and draws no numbers.
    wanted = _wanted(operator, dtypes, chosen, differentiable)

    for name, value in arguments.items():
        # The pullback reads the options again, by when the caller may have reused the list.
        if isinstance(value, _MUTABLE) and name not in record.operands:
            arguments[name] = value.copy()

    if weights:
        wanted = wanted.difference(weights)
        result, backward = _through_weights(record, arguments, wanted, weights)
    else:
        result, backward = record.gradient.rule(record.function, arguments, wanted)
    results = result if isinstance(result, tuple) else (result,)
    pulled = results if record.gradient.of_every_result else results[:1]
    kinds, copies_grad = [(each.shape, each.dtype) for each in pulled], record.gradient.copies_grad

    def pullback(grad: Operand, *, result: int = 0) -> tuple[Array | None, ...]:
        if not (is_integer(result) and 0 <= result < len(kinds)):
            raise ValueError(
                f"{operator}: result must be one of {[*range(len(kinds))]}, the results that have "
                f"a gradient, got {result!r}"
            )
        shape, dtype = kinds[result]
        way_back = partial(backward, result=result) if result else backward
        array = grad if type(grad) is np.ndarray else to_array(grad, operator, "grad")
        if kind_of(array.dtype) not in "biuf":
            raise TypeError(f"{operator}: grad must hold real numbers, got {array.dtype}")
        if array.shape != shape:
            raise ValueError(
                f"{operator}: grad must have the result's shape {shape}, got {array.shape}"
            )
        try:
            is_ready = copies_grad and array.dtype == dtype
            gradients = way_back(array if is_ready else _as_grad(array, dtype)) if wanted else {}
        except MemoryError as error:  # It would name another operator, which the rule calls.
            raise MemoryError(f"{operator}: no memory for the gradient ({error})") from error
        cast = {name: _cast(gradients[name], dtypes[name].type) for name in wanted}
        return tuple(map(cast.get, listed))

    return result, pullback


def _through_weights(
    record: Operator, arguments: Arguments, wanted: Wanted, weights: dict[str, Weight]
) -> Forward:
    """Run a rule that sees arrays, while its forward pass is still the prepared one."""
    assert isinstance(record.gradient, Gradient)
    if not wanted:
        return record.function(**arguments), lambda grad: {}

    def forward(*args: Any, **kwargs: Any) -> Any:
        return record.function(**record.bind(args, kwargs) | weights)

    values = {name: np.asarray(weight) for name, weight in weights.items()}
    return record.gradient.rule(forward, arguments | values, wanted)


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
        if floats := [name for name, dtype in dtypes.items() if kind_of(dtype) == "f"]:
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
        if name in dtypes and kind_of(dtypes[name]) != "f":
            raise TypeError(
                f"{operator}: {name} must hold floats to have a gradient, got {dtypes[name]}"
            )
    return frozenset(dtypes.keys() & chosen)


def _as_grad(grad: Array, result_dtype: np.dtype[Any]) -> Array:
    # The kernels compute in float32, and would at once widen what had been narrowed for them.
    stays_wide = grad.dtype != result_dtype and is_bfloat16(result_dtype)
    return as_floats(grad, np.float32 if stays_wide else result_dtype)


def _cast(gradient: Array, dtype: type) -> Array:
    return gradient if gradient.dtype == dtype else as_floats(gradient, dtype)
