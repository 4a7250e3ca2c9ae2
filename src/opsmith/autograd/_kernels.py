"""A user kernel, paired with the kernel that computes its gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from autograd.tracer import getval

from opsmith._core.aliases import Array
from opsmith._core.convert import refuse_other_kinds
from opsmith._core.dispatch import is_cpu
from opsmith.autograd._primitives import UNTRACE, as_traced_array, is_traced, tie
from opsmith.devices._placement import errors_of
from opsmith.kernels import ElementwiseKernel, ReductionKernel
from opsmith.kernels._call import Call, bind_elementwise, bind_reduction
from opsmith.kernels._definition import Definition, Returns

_Kernel = ElementwiseKernel | ReductionKernel


def differentiable(forward: _Kernel, backward: ElementwiseKernel) -> Callable[..., Any]:
    """Return a function that calls the kernel `forward`, and that `autograd` can differentiate.

    Args:
        forward: The function takes its inputs and its keywords.
        backward: Its parameters are matched by name. Its inputs are any of `forward`'s inputs and
            outputs, and `gy` for the gradient of the output `y`. Its output `gx` is the gradient
            of the input `x`, and is summed over the axes along which `x` was broadcast.

    >>> import autograd
    >>> from opsmith.kernels import elementwise
    >>> square = differentiable(
    ...     elementwise("T x", "T y", "y = x * x", "square"),
    ...     elementwise("T x, T gy", "T gx", "gx = 2 * x * gy", "square_backward"),
    ... )
    >>> autograd.elementwise_grad(square)(np.array([1.0, 3.0]))
    array([2., 6.])
    """
    if not isinstance(forward, _Kernel):
        raise TypeError(f"differentiable: forward must be a kernel, got {type(forward).__name__}")
    if not isinstance(backward, ElementwiseKernel):
        raise TypeError(
            f"differentiable: backward must be an ElementwiseKernel, got {type(backward).__name__}"
        )
    _check_names(forward._definition, backward._definition)
    return partial(_call, forward, backward)


def _check_names(forward: Definition, backward: Definition) -> None:
    if forward.returns == Returns.NOTHING or not forward.outputs:
        raise ValueError(f"differentiable: {forward.name} returns nothing")
    names = [p.name for p in forward.parameters]
    readable = names + [f"g{p.name}" for p in forward.outputs]
    if twice := [name for name in names if readable.count(name) > 1]:
        raise ValueError(
            f"differentiable: {twice[0]} names both a parameter of {forward.name} and a gradient"
        )
    writable = [f"g{p.name}" for p in forward.inputs]
    for parameter in backward.parameters:
        kind, allowed = ("output", writable) if parameter.is_output else ("input", readable)
        if parameter.name not in allowed:
            raise ValueError(
                f"differentiable: {backward.name} has the {kind} {parameter.name}, "
                f"but its {kind}s must be among {', '.join(allowed)}"
            )
    for parameter in forward.inputs:
        for gradient in backward.outputs:
            if gradient.name == f"g{parameter.name}" and gradient.is_raw != parameter.is_raw:
                raise ValueError(
                    f"differentiable: {gradient.name} and {parameter.name} must both be raw, "
                    "or neither"
                )


def _call(forward: _Kernel, backward: ElementwiseKernel, /, *args: Any, **options: Any) -> Any:
    if not any(map(is_traced, args)):
        return forward(*args, **options)
    definition, name = forward._definition, forward.name
    if len(args) != forward.nin or options.get("out") is not None:
        raise TypeError(f"{name}: with a gradient it takes its {forward.nin} inputs, and no output")
    if not is_cpu(device := options.get("device")):
        raise RuntimeError(f"{name}: gradients run only on the CPU, but device is {device!r}")
    written = [parameter.name for parameter in backward._definition.outputs]
    traced: dict[str, Any] = {}
    values = []
    for parameter, value in zip(definition.inputs, args, strict=True):
        if is_traced(value):
            if f"g{parameter.name}" not in written:
                raise TypeError(
                    f"{name}: {parameter.name} is traced, but {backward.name} has no output "
                    f"g{parameter.name}; {UNTRACE}"
                )
            value = traced[parameter.name] = as_traced_array(value)
        values.append(getval(value))
        refuse_other_kinds(values[-1], name, parameter.name)

    call = _bind(definition, tuple(values), options)
    for operand in call.operands:
        if operand.parameter.name in traced and operand.dtype.kind not in "fc":
            raise TypeError(
                f"{name}: {operand.parameter.name} must hold floats to have a gradient, "
                f"got {operand.dtype}"
            )
    # A reduction returns only its first output, and the backward kernel may read any.
    if definition.is_reduction:
        outputs = [np.empty(o.shape, o.dtype) for o in call.operands[forward.nin :]]
        forward(*values, *outputs, **options)
    else:
        returned = forward(*values, **options)
        outputs = [returned] if definition.returns == Returns.FIRST else list(returned)
    call = call.with_values([o.value for o in call.operands[: forward.nin]] + outputs)
    results = tuple(
        tie(
            name,
            output,
            partial(_pull, backward, call, parameter.name, [*traced]),
            *traced.values(),
        )
        if output.dtype.kind in "fc"
        else output
        for parameter, output in zip(definition.outputs, outputs, strict=True)
    )
    return results[0] if definition.returns == Returns.FIRST else results


def _bind(definition: Definition, values: tuple[Any, ...], options: dict[str, Any]) -> Call:
    with errors_of(definition.name):
        if not definition.is_reduction:
            return bind_elementwise(definition, values, options.get("size"))
        return bind_reduction(definition, values, options.get("axis"), options.get("keepdims", 0))


def _pull(
    backward: ElementwiseKernel, call: Call, output: str, wanted: list[str], grad: Any
) -> list[Array]:
    """Return the gradients of the wanted inputs, given that of one output."""
    operands = {operand.parameter.name: operand for operand in call.operands}
    kept_shape = [1 if axis in call.axes else n for axis, n in enumerate(call.shape)]
    values = {name: operand.value for name, operand in operands.items()}
    for name, operand in operands.items():
        if operand.parameter.is_output:
            gradient = np.asarray(grad if name == output else 0)
            gradient = (gradient if operand.dtype.kind == "c" else gradient.real).astype(
                operand.dtype, copy=False
            )
            values[name] = operand.value.reshape(kept_shape)
            values[f"g{name}"] = np.broadcast_to(gradient, operand.shape).reshape(kept_shape)
    definition = backward._definition
    gradients = {}
    for parameter in definition.outputs:
        operand = operands[parameter.name[1:]]
        shape = operand.shape if parameter.is_raw else call.shape
        gradients[parameter.name[1:]] = np.zeros(shape, operand.dtype)
    arguments = [
        values[p.name]
        if p.is_raw or isinstance(values[p.name], np.generic)
        else np.broadcast_to(values[p.name], call.shape)
        for p in definition.inputs
    ]
    arguments += gradients.values()
    pairs = zip(definition.parameters, arguments, strict=True)
    has_loop = any(not p.is_raw and isinstance(value, np.ndarray) for p, value in pairs)
    backward(*arguments, size=None if has_loop else int(np.prod(call.shape)))
    return [_sum_to(gradients[name], operands[name].shape) for name in wanted]


def _sum_to(gradient: Array, shape: tuple[int, ...]) -> Array:
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
    total = gradient.sum(axes, np.result_type(gradient.dtype, np.float64))
    return np.asarray(total, gradient.dtype).reshape(shape)
