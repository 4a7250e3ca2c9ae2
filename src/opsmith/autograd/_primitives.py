"""From an operator and its rule to a function that `autograd` can trace.

An ordinary primitive hands its gradient nothing but its inputs and its result, so what a rule
keeps from the forward pass would have to be computed again. Here the operator runs first, on plain
arrays, and a primitive that computes nothing then records the result and the pullback.
"""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, NoReturn, cast

import autograd.numpy as anp
import numpy as np
from autograd.builtins import SequenceBox
from autograd.extend import defjvp_argnums, defvjp_argnums, primitive
from autograd.tracer import getval, isbox

from opsmith._core.aliases import Arguments, Array, Decorated
from opsmith._core.convert import holds
from opsmith._core.declaration import Gradient, Operator, record_of, share_record
from opsmith._core.vjp import Pullback, differentiate

_Vjp = Callable[[Any], Sequence[Any]]

UNTRACE = "if none is wanted, pass autograd.tracer.getval(value)"


def traceable(op: Decorated, module: str) -> Decorated:
    """Return `op` for traced arguments, as a function of `module`."""

    record = record_of(op)

    @wraps(op)
    def call(*args: Any, **kwargs: Any) -> Any:
        if record and (any(map(is_traced, args)) or any(map(is_traced, kwargs.values()))):
            return _trace(record, record.bind(args, kwargs))
        return op(*args, **kwargs)

    call.__module__ = module
    share_record(op, call)
    return cast("Decorated", call)


def is_traced(value: object) -> bool:
    return type(value) is not np.ndarray and holds(value, isbox)


def as_traced_array(value: Any) -> Any:
    return anp.array(value) if isinstance(value, list | tuple | SequenceBox) else value


def _trace(record: Operator, arguments: Arguments) -> Any:
    operator, differentiable = record.name, record.differentiable
    for name in record.detached:
        if is_traced(arguments[name]):
            arguments[name] = getval(as_traced_array(arguments[name]))
    traced = {name: value for name, value in arguments.items() if is_traced(value)}
    if not traced:
        return record.function(**arguments)
    for name, value in traced.items():
        if name not in differentiable:
            raise TypeError(f"{operator}: {name} is traced, but has no gradient; {UNTRACE}")
        traced[name] = as_traced_array(value)
        arguments[name] = getval(traced[name])
    result, pullback = differentiate(record, arguments, traced, traced)

    inputs = traced.values()
    if not isinstance(result, tuple):
        return tie(operator, result, pullback, *inputs)
    assert isinstance(record.gradient, Gradient)
    if record.gradient.of_every_result:
        return tuple(
            tie(operator, each, partial(pullback, result=at), *inputs)
            for at, each in enumerate(result)
        )
    if record.gradient.others_are_constant:
        return tie(operator, result[0], pullback, *inputs), *result[1:]
    # Statistics depend on the inputs, so to hand them out as constants would lose a gradient.
    reason = f"only its first result has a gradient; {UNTRACE} in place of the others"
    others = [_dead_end(operator, each, reason, *inputs) for each in result[1:]]
    return tie(operator, result[0], pullback, *inputs), *others


def _make_vjp(argnums: Sequence[int], result: Any, args: Sequence[Any], kwargs: object) -> _Vjp:
    operator, _, pullback, *inputs = args
    first_input = len(args) - len(inputs)

    def vjp(grad: Any) -> list[Any]:
        found = pullback(getval(grad))
        gradients = [found[at - first_input] for at in argnums]
        if not (isbox(grad) or any(map(isbox, inputs))):
            return gradients
        reason = "second derivatives are not supported"
        return [_dead_end(operator, each, reason, grad, *inputs) for each in gradients]

    return vjp


def _make_refusal(argnums: object, result: Any, args: Sequence[Any], kwargs: object) -> _Vjp:
    operator, _, reason, *_ = args

    def refuse(grad: Any) -> NoReturn:
        raise NotImplementedError(f"{operator}: {reason}")

    return refuse


def _refuse_forward_mode(
    argnums: object, tangents: object, result: Any, args: Sequence[Any], kwargs: object
) -> NoReturn:
    raise NotImplementedError(f"{args[0]}: forward-mode derivatives are not supported")


@primitive  # type: ignore[untyped-decorator]
def tie(operator: str, result: Array, pullback: Pullback, *inputs: Any) -> Array:
    """Tie a result to the inputs that it came from."""
    return result


@primitive  # type: ignore[untyped-decorator]
def _dead_end(operator: str, value: Array, reason: str, *inputs: Any) -> Array:
    """Tie a value to the inputs that it came from, and raise if a gradient ever reaches it."""
    return value


defvjp_argnums(tie, _make_vjp)
defvjp_argnums(_dead_end, _make_refusal)
defjvp_argnums(tie, _refuse_forward_mode)
defjvp_argnums(_dead_end, _refuse_forward_mode)
