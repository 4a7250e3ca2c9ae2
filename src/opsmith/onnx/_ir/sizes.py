"""Integers that only a run knows, and arithmetic on them.

A formula is made just once, so two symbols that are the same object are equal in every run. Two
that differ may still be equal by chance, and an unknown size may turn out to be 1, or 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import prod
from operator import floordiv
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

Integer: TypeAlias = "int | Symbol"
Terms: TypeAlias = "dict[tuple[Symbol, ...], int]"  # From factors to their coefficient.

# A formula beyond these is not worth its cost, or might not agree with 64-bit arithmetic.
_MOST_TERMS, _MOST_FACTORS, _DEEPEST, _LARGEST_COEFFICIENT = 16, 6, 64, 2**40


class UnknownError(Exception):
    """Nothing can be said before a run."""


class Symbol:
    """A size that is no formula of others, unless it is of a subclass."""

    __slots__ = ("__weakref__", "depth", "lowest", "operands")

    def __init__(self, operands: tuple[Integer, ...] = (), lowest: int | None = 0) -> None:
        self.operands, self.lowest = operands, lowest
        depths = (each.depth for each in operands if isinstance(each, Symbol))
        self.depth: int = 1 + max(depths, default=0)
        if self.depth > _DEEPEST:
            raise UnknownError

    def compute(self, *operands: int) -> int:
        raise UnknownError

    def __add__(self, other: Integer) -> Integer:
        terms = dict(_terms(self))
        for factors, coefficient in _terms(other).items():
            terms[factors] = terms.get(factors, 0) + coefficient
        return _from_terms(terms)

    def __mul__(self, other: Integer) -> Integer:
        if other == 1:
            return self
        terms: Terms = {}
        for left, a in _terms(self).items():
            for right, b in _terms(other).items():
                factors = tuple(sorted(left + right, key=id))
                terms[factors] = terms.get(factors, 0) + a * b
        return _from_terms(terms)

    def __neg__(self) -> Integer:
        return self * -1

    def __sub__(self, other: Integer) -> Integer:
        return self + -other

    def __rsub__(self, other: Integer) -> Integer:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return f"?{id(self) // 16 % 4096:x}"


class _Polynomial(Symbol):
    __slots__ = ("terms",)

    def __init__(self, terms: Terms) -> None:
        operands = tuple(dict.fromkeys(factor for factors in terms for factor in factors))
        super().__init__(operands, None)
        self.terms = terms
        grows = all(coefficient > 0 for factors, coefficient in terms.items() if factors)
        if grows and all(is_at_least(each, 0) for each in operands):
            self.lowest = self.compute(*(each.lowest or 0 for each in operands))

    def compute(self, *operands: int) -> int:
        given = dict(zip(self.operands, operands, strict=True))
        total = 0
        for factors, term in self.terms.items():
            total += prod([given[factor] for factor in factors], start=term)
        return total


class _Call(Symbol):
    __slots__ = ("function",)

    def __init__(
        self, function: Callable[..., int], operands: tuple[Integer, ...], lowest: int | None
    ) -> None:
        super().__init__(operands, lowest)
        self.function = function

    def compute(self, *operands: int) -> int:
        return self.function(*operands)


_FORMULAS: WeakValueDictionary[Any, Symbol] = WeakValueDictionary()


def _terms(number: Integer) -> Terms:
    if isinstance(number, _Polynomial):
        return number.terms
    if isinstance(number, Symbol):
        return {(number,): 1}
    if not isinstance(number, int):
        raise UnknownError
    return {(): number} if number else {}


def _from_terms(terms: Terms) -> Integer:
    terms = {factors: coefficient for factors, coefficient in terms.items() if coefficient}
    if not any(terms):
        return terms.get((), 0)
    if len(terms) == 1:
        [(factors, coefficient)] = terms.items()
        if len(factors) == coefficient == 1:
            return factors[0]
    is_long = len(terms) > _MOST_TERMS or max(map(len, terms)) > _MOST_FACTORS
    if is_long or max(map(abs, terms.values())) > _LARGEST_COEFFICIENT:
        raise UnknownError
    key = frozenset(terms.items())
    return _FORMULAS.get(key) or _FORMULAS.setdefault(key, _Polynomial(terms))


def call(function: Callable[..., int], *operands: Any, lowest: int | None = 0) -> Integer:
    """Return `function(*operands)`, as a formula unless all are known."""
    if all(isinstance(each, int) for each in operands):
        return function(*operands)
    if not all(isinstance(each, int | Symbol) for each in operands):
        raise UnknownError
    key = (function, operands)
    return _FORMULAS.get(key) or _FORMULAS.setdefault(key, _Call(function, operands, lowest))


def evaluate(number: Integer, known: dict[Symbol, int]) -> int:
    """`known` holds the sizes that have been measured, and gains what is worked out from them."""
    if not isinstance(number, Symbol):
        return number
    if number not in known:
        known[number] = number.compute(*[evaluate(each, known) for each in number.operands])
    return known[number]


def is_at_least(number: Any, bound: int) -> bool:
    """In every run."""
    lowest = number.lowest if isinstance(number, Symbol) else number
    return isinstance(lowest, int) and lowest >= bound


def not_negative(number: Integer) -> Integer:
    return number if is_at_least(number, 0) else call(max, number, 0)


def exact_quotient(dividend: Integer, divisor: Integer) -> Integer | None:
    """Return None unless the divisor is one term, and it divides each of the dividend's."""
    if dividend == divisor != 0:
        return 1
    if len(_terms(divisor)) != 1:
        return None
    [(shared, scale)] = _terms(divisor).items()
    terms: Terms = {}
    for factors, coefficient in _terms(dividend).items():
        rest = list(factors)
        for factor in shared:
            if factor not in rest:
                return None
            rest.remove(factor)
        if coefficient % scale:
            return None
        terms[tuple(rest)] = coefficient // scale
    return _from_terms(terms)


def floor_quotient(dividend: Integer, divisor: Integer) -> Integer:
    """In the runs where the divisor is not 0."""
    if (exact := exact_quotient(dividend, divisor)) is not None:
        return exact
    is_natural = is_at_least(dividend, 0) and is_at_least(divisor, 0)
    return call(floordiv, dividend, divisor, lowest=0 if is_natural else None)


def is_zero_with(size: Integer, other: Integer) -> bool:
    """Whether `size` is 0 in every run in which `other` is."""
    if size == other or is_at_least(other, 1) or other in _broadcast_parts(size):
        return True
    terms = list(_terms(other))
    if len(terms) != 1:
        return False
    return all(exact_quotient(size, factor) is not None for factor in terms[0])


def _first_not_zero(size: int, otherwise: int) -> int:
    return size or otherwise


def unless_zero(size: Integer, otherwise: Integer) -> Integer:
    """Return `size or otherwise`, which is how Reshape reads its target."""
    if is_zero_with(otherwise, size):
        return size
    if size in (0, _preferred(otherwise)):
        return otherwise
    return call(_first_not_zero, size, otherwise)


def _preferred(size: Integer) -> Integer | None:
    is_choice = isinstance(size, _Call) and size.function is _first_not_zero
    return size.operands[0] if isinstance(size, Symbol) and is_choice else None


def _first_not_one(*sizes: int) -> int:
    return next((size for size in sizes if size != 1), 1)


def _broadcast_parts(size: Any) -> tuple[Any, ...]:
    is_broadcast = isinstance(size, _Call) and size.function is _first_not_one
    return size.operands if is_broadcast else (size,)


def broadcast_size(sizes: Iterable[Any]) -> Any:
    """Return the size to which these broadcast, in the runs where they do. None is any size."""
    distinct = {size for size in sizes if size != 1}
    if len(distinct) < 2:
        return distinct.pop() if distinct else 1
    if numbers := [size for size in distinct if isinstance(size, int)]:
        return numbers[0] if len(numbers) == 1 else None
    if not all(isinstance(size, Symbol) for size in distinct):
        return None
    parts = {part for size in distinct for part in _broadcast_parts(size)}
    # Beside `size`, `size or otherwise` changes nothing: 0 broadcasts only to 0.
    kept = [part for part in parts if not parts.issuperset(_broadcast_parts(_preferred(part)))]
    return kept[0] if len(kept) == 1 else call(_first_not_one, *sorted(kept, key=id))
