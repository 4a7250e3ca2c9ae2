"""Dense layers on prepared floats, whose values become panels."""

import numpy as np
import pytest
from helpers import assert_right, assert_same, normal, planted
from methods import last_method

import opsmith
from opsmith import npx

pytestmark = pytest.mark.parametrize("stored", ["float32", "float16", "bfloat16"])


def check_product(x, weight, bias=None):
    got = npx.fully_connected(x, weight, bias)
    assert last_method("prepared_product").endswith("panels")
    args = [x.astype("float32"), np.asarray(weight)]
    assert_right(got, "fully_connected", args if bias is None else [*args, bias], {})
    return got


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("depth", [1, 30, 65, 1155])
def test_a_row_is_the_same_in_every_batch(stored, depth):
    x, bias = normal(250, depth), normal(201, seed=2)
    weight = opsmith.prepare(normal(201, depth, seed=1), stored)
    whole = check_product(x, weight, bias)
    for rows in [*range(1, 15), 19, 24, 25, 100]:
        assert_same(npx.fully_connected(x[-rows:], weight, bias), whole[-rows:])


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize(
    ("rows", "depth", "outputs"), [(2, 80_001, 9), (7, 20_001, 70), (60, 2048, 257)]
)
def test_deep_products(stored, rows, depth, outputs):
    check_product(normal(rows, depth), opsmith.prepare(normal(outputs, depth, seed=1), stored))


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("rows", [2, 31])
def test_data_of_any_layout_and_dtype(stored, rows):
    x = normal(rows, 701).astype("float16")
    weight = opsmith.prepare(normal(140, 701, seed=1), stored)
    want = check_product(x.astype("float32"), weight)
    spaced = np.repeat(x.astype("float32"), 2, axis=0)[::2]
    for other in (x, np.asfortranarray(x), np.asfortranarray(x, "float32"), spaced):
        assert_same(npx.fully_connected(other, weight), want)
    assert_same(npx.fully_connected(spaced[::-1], weight), want[::-1])


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("activation", ["relu", "relu6", "hard_swish", "gelu"])
def test_epilogue(stored, activation):
    for rows, depth in [(1, 600), (25, 600), (25, 16)]:
        x, bias, residual = normal(rows, depth), normal(150, seed=2), normal(rows, 150, seed=3)
        weight = opsmith.prepare(normal(150, depth, seed=1), stored)
        got = npx.fully_connected(x, weight, bias, activation=activation, residual=residual)
        assert_same(got, npx.activation(check_product(x, weight, bias) + residual, activation))


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("rows", [1, 20])
def test_what_is_not_finite_stays_in_its_row_and_column(stored, rows):
    x = planted(normal(rows + 1, 33), (rows, -1), np.inf)
    values = planted(planted(normal(75, 33, seed=1), (64, 1), np.nan), (3, -1), -np.inf)
    finite = np.isfinite(check_product(x, opsmith.prepare(values, stored)))
    assert finite.sum() == rows * 73


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("shape", [(8, 1), (75, 33), (131, 514)])
def test_panels_replace_the_values_and_give_them_back(stored, shape):
    weight = opsmith.prepare(normal(*shape), stored)
    values, before = np.asarray(weight).copy(), weight.nbytes
    check_product(normal(2, shape[1]), weight)
    assert_same(np.asarray(weight), values)
    indices = np.arange(shape[0])[::-1]
    assert_same(npx.embedding(indices, weight), values[indices])
    # An odd depth of 16-bit values is padded, and a vector follows the last panel.
    assert weight.nbytes <= before + 2 * shape[0] + 64
