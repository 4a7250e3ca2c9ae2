"""A function of one variable, written so that its spellings can be compared.

Products are multiplied out, and a curve that has several names has just one here. So
`x * (0.5 + erf(x / c) / 2)` and `0.5 * x * (1 - erf(-x / c))` come out the same.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

_MOST_TERMS = 6
_SOFTPLUS_IS_LINEAR = 20  # From here on, to a part in 1e10. It is PyTorch's threshold.


class UnknownFormError(Exception):
    """The function is none of those that a `Form` can hold."""


class Curve(NamedTuple):
    name: str
    argument: Form
    bounds: tuple[float, ...] = ()


class Form:
    """A sum of terms, each a coefficient times a power of x, and perhaps times the one curve."""

    def __init__(self, terms: dict[tuple[int, bool], float], curve: Curve | None = None) -> None:
        if len(terms) > _MOST_TERMS:
            raise UnknownFormError
        self.terms, self.curve = terms, curve

    def __add__(self, other: Form | float) -> Form:
        other, terms = form_of(other), dict(self.terms)
        if self.curve and other.curve:
            raise UnknownFormError
        for key, coefficient in other.terms.items():
            terms[key] = terms.get(key, 0) + coefficient
            # Terms that cancel are there for their rounding.
            if abs(terms[key]) < abs(coefficient) / 2:
                raise UnknownFormError
        return Form(terms, self.curve or other.curve)

    def __mul__(self, other: Form | float) -> Form:
        other = form_of(other)
        if (self.curve and other.curve) or not (self.terms and other.terms):
            raise UnknownFormError
        terms: dict[tuple[int, bool], float] = {}
        for (power, is_curved), left in self.terms.items():
            for (other_power, other_is_curved), right in other.terms.items():
                key = (power + other_power, is_curved or other_is_curved)
                terms[key] = terms.get(key, 0) + left * right
        return Form(terms, self.curve or other.curve)

    def number(self) -> float | None:
        return self.terms.get((0, False), 0.0) if self.terms.keys() <= {(0, False)} else None

    def inside(self, name: str, plus: float = 0) -> Curve | None:
        """Return the curve, if it has this name and the form is just it, plus a number."""
        terms = {(0, True): 1.0} | ({(0, False): plus} if plus else {})
        return (
            self.curve if self.curve and self.curve.name == name and self.terms == terms else None
        )

    def is_close(self, other: Form, tolerance: float) -> bool:
        mine, its = self.curve, other.curve
        if self.terms.keys() != other.terms.keys():
            return False
        pairs = [(coefficient, other.terms[key]) for key, coefficient in self.terms.items()]
        if mine and its:
            if mine.name != its.name or not mine.argument.is_close(its.argument, tolerance):
                return False
            pairs += zip(mine.bounds, its.bounds, strict=True)
        return all(math.isclose(a, b, rel_tol=tolerance) for a, b in pairs)


X = Form({(1, False): 1.0})


def form_of(given: Form | float) -> Form:
    return given if isinstance(given, Form) else Form({(0, False): given} if given else {})


def _curve(name: str, argument: Form, *bounds: float) -> Form:
    return Form({(0, True): 1.0}, Curve(name, argument, bounds))


def _odd(name: str, argument: Form) -> Form:
    if argument.terms and argument.terms[max(argument.terms)] < 0:
        return _curve(name, argument * -1) * -1
    return _curve(name, argument)


def _sigmoid(z: Form) -> Form:
    return _odd("tanh", z * 0.5) * 0.5 + 0.5


def _divide(a: Form, b: Form) -> Form:
    if number := b.number():
        return a * (1 / number)
    if curve := b.inside("exp", plus=1):
        return a * _sigmoid(curve.argument * -1)
    if (curve := b.inside("absolute", plus=1)) and curve.argument.is_close(a, 0):
        return _curve("softsign", a)
    raise UnknownFormError


def _log(a: Form) -> Form:
    if curve := a.inside("exp", plus=1):
        return _curve("softrelu", curve.argument)
    raise UnknownFormError


def _clip(a: Form, low: float, high: float) -> Form:
    """The bounds are moved onto x itself."""
    if not low < high:
        raise UnknownFormError
    offset = a.terms.get((0, False), 0.0)
    is_clipped = a.curve is not None and a.curve.name == "clip"
    key = (0, True) if is_clipped else (1, False)
    slope = a.terms.get(key, 0.0)
    if not slope > 0 or a.terms.keys() - {key, (0, False)}:
        raise UnknownFormError
    low, high = (low - offset) / slope, (high - offset) / slope
    if a.curve:
        low, high = max(low, a.curve.bounds[0]), min(high, a.curve.bounds[1])
    return _curve("clip", X, low, high) * slope + offset


def _bounded(a: Form, b: Form, *, from_below: bool) -> Form:
    for varying, bound in ((a, b.number()), (b, a.number())):
        if bound is not None:
            return _clip(varying, *((bound, math.inf) if from_below else (-math.inf, bound)))
    raise UnknownFormError


def _number(form: Form) -> float:
    if (number := form.number()) is None:
        raise UnknownFormError
    return number


def _where(condition: Form, chosen: Form, otherwise: Form) -> Form:
    """Exporters spare softplus its overflow so."""
    above, softplus = condition.inside("above"), otherwise.inside("softrelu")
    if not (above and softplus and above.bounds[0] >= _SOFTPLUS_IS_LINEAR):
        raise UnknownFormError
    if not (chosen.is_close(above.argument, 0) and chosen.is_close(softplus.argument, 0)):
        raise UnknownFormError
    return otherwise


def _hard_sigmoid(x: Form) -> Form:
    return _clip(x * (1 / 6) + 0.5, 0, 1)


def _gelu_tanh(x: Form) -> Form:
    return x * 0.5 * (_odd("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)


# By the `act_type` of `npx.activation`.
ACTIVATIONS: dict[str, Callable[[Form], Form]] = {
    "gelu": lambda x: x * 0.5 * (_odd("erf", x * math.sqrt(0.5)) + 1),
    "gelu_tanh": _gelu_tanh,
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": lambda x: x * _hard_sigmoid(x),
    "log_sigmoid": lambda x: _curve("softrelu", x * -1) * -1,
    "mish": lambda x: x * _odd("tanh", _curve("softrelu", x)),
    "relu": lambda x: _clip(x, 0, math.inf),
    "relu6": lambda x: _clip(x, 0, 6),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "softrelu": lambda x: _curve("softrelu", x),
    "softsign": lambda x: _curve("softsign", x),
    "tanh": lambda x: _odd("tanh", x),
}
# By the operation of a formula's term.
OPERATIONS: dict[str, Callable[..., Form]] = {
    **ACTIVATIONS,
    "absolute": lambda a: _curve("absolute", a),
    "add": lambda a, b: a + b,
    "clip": lambda a, low, high: _clip(a, _number(low), _number(high)),
    "divide": _divide,
    "erf": lambda a: _odd("erf", a),
    "exp": lambda a: _curve("exp", a),
    "less": lambda bound, a: _curve("above", a, _number(bound)),
    "log": _log,
    "maximum": lambda a, b: _bounded(a, b, from_below=True),
    "minimum": lambda a, b: _bounded(a, b, from_below=False),
    "multiply": lambda a, b: a * b,
    "subtract": lambda a, b: a + b * -1,
    "where": _where,
}
