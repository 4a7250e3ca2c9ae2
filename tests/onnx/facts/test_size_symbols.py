"""Formulas over unknown sizes agree with plain integers."""

import operator

from hypothesis import assume, given
from hypothesis import strategies as st

from opsmith.onnx._ir import sizes

A, B = sizes.Symbol(), sizes.Symbol()


def broadcast(a, b):
    assume(a == b or 1 in (a, b))
    return b if a == 1 else a


def quotient(a, b):
    assume(b)
    return a // b


# Each comes on symbols and on ints, with whether it takes only sizes.
OPERATIONS = [
    *[(each, each, False) for each in (operator.add, operator.sub, operator.mul)],
    (sizes.floor_quotient, quotient, False),
    (lambda a, b: sizes.not_negative(a), lambda a, b: max(a, 0), False),
    (sizes.unless_zero, lambda a, b: a or b, True),
    (lambda a, b: sizes.broadcast_size([a, b]), broadcast, True),
]
STEPS = st.lists(st.tuples(st.sampled_from(OPERATIONS), *[st.integers(0, 9)] * 2), max_size=5)


@given(st.integers(0, 3), st.integers(0, 3), STEPS)
def test_a_formula_and_its_lower_bound_hold(a, b, steps):
    pairs = [(A, a), (B, b), (1, 1), (2, 2)]
    for (symbolic, plain, takes_sizes), *places in steps:
        formulas, numbers = zip(*[pairs[-place % len(pairs)] for place in places], strict=True)
        assume(not takes_sizes or min(numbers) >= 0)
        number = plain(*numbers)
        try:
            formula = symbolic(*formulas)
        except sizes.UnknownError:
            continue
        assert sizes.evaluate(formula, {A: a, B: b}) == number
        assert not sizes.is_at_least(formula, number + 1)
        pairs.append((formula, number))


def test_equal_formulas_are_one_object():
    assert (A + 1) * (B - 1) is A * B - A + B - 1
    assert sizes.floor_quotient(6 * A * B, 2 * B) is A * 3
    assert sizes.broadcast_size([sizes.broadcast_size([A, B]), A]) is sizes.broadcast_size([B, A])
    assert sizes.broadcast_size([A, sizes.unless_zero(A, 5)]) is A
