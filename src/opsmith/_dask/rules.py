"""Which function builds the graph of each operator."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any, TypeAlias

import numpy as np

from opsmith import binary, npx
from opsmith._dask import codes, layers, sorting
from opsmith._dask.arguments import refuse_placement, to_operand
from opsmith._dask.batch_norm import batch_norm
from opsmith._dask.dropout import dropout
from opsmith._dask.graph import apply, call
from opsmith._dask.layers import Operands, Options
from opsmith._dask.layout import Layout
from opsmith._vjp import bind

_Op: TypeAlias = Callable[..., Any]
_Describe: TypeAlias = Callable[[str, Operands, Options], Layout]

# The parameters of `npx` that are arrays.
_ARRAYS = frozenset(
    ("a", "b", "beta", "bias", "data", "gamma", "index", "length", "mask", "running_mean",
     "running_var", "weight", "x")
)  # fmt: skip

_LAYOUTS: dict[_Op, _Describe] = {
    npx.activation: layers.elementwise,
    npx.batch_dot: layers.batch_dot,
    npx.convolution: layers.convolution,
    npx.deconvolution: layers.convolution,
    npx.embedding: layers.embedding,
    npx.fully_connected: layers.fully_connected,
    npx.group_norm: layers.group_norm,
    npx.layer_norm: layers.layer_norm,
    npx.leaky_relu: layers.leaky_relu,
    npx.log_softmax: layers.softmax,
    npx.masked_log_softmax: layers.softmax,
    npx.masked_softmax: layers.softmax,
    npx.one_hot: layers.one_hot,
    npx.pick: layers.pick,
    npx.pooling: layers.pooling,
    npx.relu: layers.elementwise,
    npx.sigmoid: layers.elementwise,
    npx.softmax: layers.softmax,
}
_RULES: dict[_Op, Callable[[Operands, Options], Any]] = {
    npx.argsort: partial(sorting.sort, npx.argsort),
    npx.batch_norm: batch_norm,
    npx.dropout: dropout,
    npx.sort: partial(sorting.sort, npx.sort),
    npx.topk: sorting.topk,
}
_BINARY: dict[_Op, _Op] = {binary.hamming: codes.hamming, binary.search: codes.search}


def find(op: _Op) -> _Op:
    """Return the lazy form of an operator, or raise KeyError."""
    if op in _BINARY:
        return _BINARY[op]
    rule = _RULES[op] if op in _RULES else partial(_by_layout, op, _LAYOUTS[op])
    return lambda *args, **kwargs: rule(*_separate(op, bind(op, args, kwargs)))


def _by_layout(op: _Op, describe: _Describe, operands: Operands, options: Options) -> Any:
    layout = describe(op.__name__, operands, options)
    return apply(op.__name__, partial(call, op, options), operands, layout)


def _separate(op: _Op, arguments: dict[str, Any]) -> tuple[Operands, Options]:
    operator = op.__name__
    refuse_placement(operator, arguments.pop("out"), arguments.pop("device", None))
    operands, options = {}, {}
    for name, parameter in signature(op).parameters.items():
        value = arguments.get(name)
        if name in _ARRAYS and value is not None:
            operands[name] = to_operand(value, operator, name)
        elif name in _ARRAYS and parameter.default is not None:
            raise TypeError(f"{operator}: {name} must be an array, got None")
        elif name in arguments and name not in _ARRAYS:
            # The tasks read it later, by when the caller may have reused the list.
            options[name] = value.copy() if isinstance(value, list | np.ndarray) else value
    return operands, options
