"""`opsmith.Chain`: elementwise steps on float32, which run as one native pass through memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._running.registry import Function, builds

# These are as in native/ops/chain, whose program.h describes a program.
MAX_ROWS, MAX_OPERANDS, MAX_RESULTS = 64, 8, 7
OPERATIONS = (
    *("operand", "constant", "absolute", "exp", "expm1_of_negative", "log", "sqrt"),
    *("add", "subtract", "multiply", "divide", "maximum", "minimum"),
    *("equal", "less", "less_or_equal", "leaky", "multiply_add", "clip", "requantise", "where"),
    *("erf", "relu", "sigmoid", "tanh", "softrelu", "softsign", "log_sigmoid", "mish"),
    *("gelu", "gelu_tanh", "silu", "relu6", "hard_sigmoid", "hard_swish"),
)

_chain: Callable[..., Any] = get_function("runtime.chain")


@builds("opsmith.Chain")
def chain(node: Node, *, program: Array) -> Function:
    """The results all have the operands' broadcast shape, and the largest one's memory order."""
    run, count = partial(_chain, program, None), len(node.outputs)

    def one_result(*operands: Array) -> Any:
        made = run(*operands)
        return made[0].transpose(made[1].tolist()) if type(made) is tuple else made

    def several_results(*operands: Array) -> Any:
        made = run(*operands)
        if len(made) == count:
            return made
        axes = made[count].tolist()
        return tuple([each.transpose(axes) for each in made[:count]])

    return one_result if count == 1 else several_results
