"""The special functions against SciPy, and the simpler curves against their definitions."""

import math

import numpy as np
import pytest
import reference
from helpers import assert_close, assert_same, check, normal, refuses
from numpy import inf, nan
from scipy import special

from opsmith import npx, vjp

every_target = pytest.mark.usefixtures("every_target")
GAMMAS = [npx.gamma, npx.gammaln, npx.digamma]
each_gamma = pytest.mark.parametrize("op", GAMMAS, ids=lambda op: op.__name__)


def slopes(op, x, **options):
    return vjp(op, x, **options)[1](np.ones_like(x))[0]


def around(centres, dtype):
    """Each centre, and numbers that close in on it from both sides."""
    gaps = np.geomspace(float(np.finfo(dtype).eps), 0.5, 40)
    return np.add.outer(centres, [*-gaps, 0, *gaps]).astype(dtype).ravel()


@every_target
@each_gamma
def test_poles_zeros_and_the_seams_between_formulas(op, dtype):
    check(op, around([-30, -12, -3, -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.5, 12, 35], dtype))
    check(op, np.array([0.0, -0.0, inf, -inf, nan, -(2.0**60), 200, -200.5, -201.5], dtype))


@every_target
@each_gamma
def test_up_to_where_gamma_overflows(op, dtype):
    check(op, np.random.default_rng(0).uniform(-170, 175, 4000).astype(dtype))


@every_target
def test_factorials_are_exact():
    assert npx.gamma(np.arange(1, 24)).tolist() == [math.factorial(n) for n in range(23)]
    assert npx.gammaln([1, 2]).tolist() == [0, 0]


@every_target
def test_gammaln_keeps_its_digits_at_its_roots():
    t, curvature = 2.0**-30, math.pi**2 / 12
    want = t * (t * curvature - np.euler_gamma), t * (t * (curvature - 0.5) + 1 - np.euler_gamma)
    assert_close(npx.gammaln([1 + t, 2 + t]), want, rtol=1e-15)


@every_target
def test_digamma_keeps_its_digits_at_its_root():
    assert_close(npx.digamma([1.4616321449683622]), [-9.241265521729427e-17], rtol=1e-14)


@every_target
def test_gammaln_of_a_subnormal_number(dtype):
    x = np.array([np.finfo(dtype).smallest_subnormal * 3], dtype)
    assert_close(npx.gammaln(x), [-math.log(x[0])], rtol=4 * np.finfo(dtype).eps)


@every_target
@pytest.mark.parametrize("op", [*GAMMAS, npx.erfinv], ids=lambda op: op.__name__)
def test_a_result_does_not_depend_on_its_neighbours(op, dtype):
    x = normal(96, dtype=dtype) * np.resize([0.3, 3, 30], 96).astype(dtype)
    assert_same(op(x), np.concatenate([op(x[at : at + 1]) for at in range(len(x))]))


@every_target
def test_erfinv_into_its_tails(dtype):
    check(npx.erfinv, around([-1, -0.5, 0, 0.5, 0.9, 1], dtype))
    check(npx.erfinv, np.sqrt(-np.expm1(-np.linspace(0, 10, 5001))).astype(dtype))


@every_target
def test_gradients(dtype):
    rtol = 32 * np.finfo(dtype).eps
    x = np.random.default_rng(0).uniform(-15, 30, 2000).astype(dtype)
    wide = x.astype(float)
    assert_same(slopes(npx.gammaln, x), npx.digamma(x))
    assert_close(slopes(npx.digamma, x), special.polygamma(1, wide), rtol=rtol)
    bound = rtol * np.abs(special.gamma(wide)) * (4 + np.abs(reference.digamma(wide)))
    assert_close(slopes(npx.gamma, x), special.gamma(wide) * reference.digamma(wide), atol=bound)
    x = around([-1, 0, 0.5, 1], dtype)
    y = special.erfinv(x.astype(float))
    want = np.exp(y * y) * math.sqrt(math.pi) / 2
    assert_close(slopes(npx.erfinv, x), want, rtol=rtol * (1 + np.nan_to_num(y * y, posinf=0)))


@every_target
def test_round_ste_takes_halves_away_from_zero(dtype):
    below_half, odd = np.nextafter(np.array(0.5, dtype), 0), 1 / np.finfo(dtype).eps + 1
    x = np.array([0.5, 1.5, 2.5, below_half, odd, odd / 2, inf, nan], dtype)
    want = np.array([1, 2, 3, 0, odd, (odd + 1) / 2, inf, nan], dtype)
    assert_same(npx.round_ste(x), want)
    assert_same(npx.round_ste(-x), -want)


@every_target
@pytest.mark.parametrize("op", [npx.sign_ste, npx.round_ste], ids=lambda op: op.__name__)
def test_the_gradient_passes_straight_through(op, dtype):
    x, grad = normal(37, dtype=dtype) * 9, normal(37, dtype=dtype, seed=1)
    x[:3] = 0, inf, nan
    assert_same(vjp(op, x)[1](grad)[0], grad)


@every_target
@pytest.mark.parametrize("scalar", [1, -2, 0.3, 1e6])
def test_smooth_l1_is_that_of_pytorch(torch, dtype, scalar):
    x = np.append(normal(300, dtype=dtype) * 2 / scalar**2, np.array([0, 1e30, -inf], dtype))
    theirs = torch.tensor(x.astype(float), requires_grad=True)
    loss = torch.nn.functional.smooth_l1_loss
    want = loss(theirs, torch.zeros_like(theirs), reduction="none", beta=scalar**-2.0)
    want.sum().backward()
    rtol = 4 * np.finfo(dtype).eps
    assert_close(npx.smooth_l1(x, scalar), want.detach().numpy(), rtol=rtol)
    assert_close(slopes(npx.smooth_l1, x, scalar=scalar), theirs.grad.numpy(), rtol=rtol)


def test_smooth_l1_at_the_edges():
    assert_same(npx.smooth_l1([3.0, nan], 0), np.array([0, nan]))
    assert_same(npx.smooth_l1(np.float32([-3, 0]), 1e200), np.float32([3, 0]))
    check(npx.smooth_l1, normal(600, 500)[:, :300], scalar=2)
    for scalar in (inf, nan):
        refuses(ValueError, "scalar", npx.smooth_l1, normal(3), scalar)
