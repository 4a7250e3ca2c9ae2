"""Both pairings of a rotary embedding become one step, and near misses do not."""

import pytest
from onnx_layers import checked_steps, floats

INDICES = {"zero": [0], "one": [1], "two": [2], "half": [4], "end": [2**63 - 1], "last": [-1]}
HALVES = """a = Slice(x, zero, half, last) b = Slice(x, half, end, last, one)
    n = Neg(b) t = Concat <axis = -1> (n, a)"""
NEIGHBOURS = """a = Slice(x, zero, end, last, two) b = Slice(x, one, end, last, two) n = Neg(b)
    l = Unsqueeze(n, last) r = Unsqueeze(a, last) c = Concat <axis = -1> (l, r)
    t = Reshape(c, same)"""


def kinds(turn, table=(2, 1, 5, 8), **keywords):
    feed = {"x": floats(2, 3, 5, 8), "cos": floats(*table), "sin": floats(*table, seed=1)}
    body = f"{turn} p = Mul(cos, x) q = Mul(t, sin) y = Add(p, q)"
    return checked_steps(body, feed, same=[0, 0, 0, 8], **INDICES, **keywords)


@pytest.mark.parametrize("turn", [HALVES, NEIGHBOURS])
@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("table", [(2, 1, 5, 8), (5, 8), (5, 1), (4, 1, 1, 1, 8)])
def test_tables_of_any_shape(turn, table, is_open):
    assert kinds(turn, table, is_open=is_open) == ["opsmith.Rotary"]


@pytest.mark.parametrize(
    "turn",
    [
        HALVES.replace("(n, a)", "(a, n)"),
        HALVES.replace("half", "two"),
        HALVES.replace("Neg(b)", "Neg(a)"),
        NEIGHBOURS.replace("axis = -1", "axis = -2"),
    ],
)
def test_near_misses(turn):
    assert "opsmith.Rotary" not in kinds(turn)
