"""opsmith: the cases already use its names and keywords. NumPy's operators are not its own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import opsmith

from ..call import Call
from ..templates import look_up
from .base import Adapter, MissingOperatorError

if TYPE_CHECKING:
    from .base import Binder


class OpsmithAdapter(Adapter):
    has_own_arrays = False

    def __init__(self, threads: int, device: str) -> None:
        super().__init__(threads, device)
        opsmith.set_num_threads(threads)
        self.version = opsmith.__version__

    def find_npx(self, operator: str) -> Binder:
        function = look_up(opsmith.npx, operator)
        if function is None:
            raise MissingOperatorError(operator)
        if operator == "dropout":
            return partial(Call, function, rng=np.random.default_rng(0), training=True)
        return partial(Call, function)

    def backward(self, forward: Call, arrays: Sequence[Any], indices: Sequence[int]) -> Call:
        """`vjp` takes an operator, and not any function of arrays as `differentiate` would."""
        if not indices:
            raise NotImplementedError("the operator has no gradient")
        op, options = forward.function, forward.kwargs

        def gradients(cotangent: Any, *args: Any) -> Any:
            return opsmith.vjp(op, *args, argnums=indices, **options)[1](cotangent)

        call = Call(gradients, arrays[-1], *forward.args)
        return call.then(lambda found: [found[index] for index in indices])

    def is_unsupported(self, error: Exception) -> bool:
        return isinstance(error, NotImplementedError)  # No wording excuses an error of our own.

    def describe_build(self) -> dict[str, str]:
        return {"isa": opsmith.get_isa()}
