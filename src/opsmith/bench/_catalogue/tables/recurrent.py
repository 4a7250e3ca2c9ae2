"""opsmith's recurrent layers."""

import math

from ..._cases import Case, Shape
from ..._worker.numpy_families.recurrent import GATES, weight_shapes
from ..._worker.wire import Array
from ..arguments import Derived, Draw, OnlyIf, Operand
from ..domains import UNIT, X
from ..dtypes import FLOATS
from ..entry import Operator
from ..families import Family, side
from ..judges.values import summed
from ..options import flag, one_of, whole


def _state_size(case: Case) -> int:
    return int(case.options.get("state_size", case.shapes[0][2]))


def _state_shape(case: Case) -> Shape:
    sides = 2 if case.options.get("bidirectional") else 1
    return case.options["num_layers"] * sides, case.shapes[0][1], _state_size(case)


def _parameter_count(case: Case) -> int:
    (count, _, size), mode = _state_shape(case), case.options["mode"]
    sides = count // case.options["num_layers"]
    shapes = weight_shapes(mode, case.shapes[0][2], size, count, sides)
    return sum(map(math.prod, shapes)) + 2 * count * GATES[mode] * size


def _draw_parameters(draw: Draw) -> Array:
    """As PyTorch starts them. Larger ones would let rounding errors grow from step to step."""
    bound = max(_state_size(draw.case), draw.case.shapes[0][2]) ** -0.5
    return draw.rng.uniform(-bound, bound, draw.shape)


_SEQUENCES = Family(
    "one shape STEPSxBATCHxFEATURES",
    lambda data: len(data) == 3,
    lambda size: ((side(size // 4), 4, side(size // 4)),),
)
_PARAMETERS = Operand(_draw_parameters, lambda case: (_parameter_count(case),))
_STATE = UNIT.shaped(_state_shape)

OPERATORS = [
    Operator(
        "rnn",
        (X, _PARAMETERS, _STATE, OnlyIf(lambda case: case.options["mode"] == "lstm", _STATE)),
        FLOATS,
        summed,
        _SEQUENCES,
        kwargs={"state_size": Derived(_state_size)},
        options={
            "mode": one_of(*GATES),
            "state_size": whole(least=1),
            "num_layers": whole(1, least=1),
            "bidirectional": flag(),
        },
        grad=True,
        limit=1024**2,
        scratch=lambda case: max(
            _parameter_count(case), 4 * math.prod(case.shapes[0][:2]) * _state_size(case)
        ),
        namespace="npx",
        group="nn",
    )
]
