"""Seeded inputs in an operator's domain. They are made once and sent to every library."""

import numpy as np

from .._cases import Case
from .._catalogue.calls import list_operands
from .._worker.wire import Array
from .oracle import evaluate


def make_inputs(case: Case, seed: int) -> list[Array]:
    """Draw the operands and, in backward mode, a cotangent after them."""
    rng = np.random.default_rng(seed)
    inputs = [operand.make(case, rng) for operand in list_operands(case)]
    if case.mode == "backward":
        (result,) = evaluate(case, inputs)
        inputs.append(rng.standard_normal(result.shape).astype(result.dtype))
    return inputs
