"""Each weight is prepared once, in the smallest format that is exact or in the one asked for."""

import numpy as np
import pytest
from helpers import assert_same, normal
from onnx_models import assert_matches_onnxruntime, model, session

from opsmith import Weight, npx, prepare
from opsmith._core.weights import prepare_dense

LAYER = "(float[n, 256] x) => (y) { y = MatMul(x, w) }"
TIED = "(int64[n] i) => (y) { e = Gather(table, i) y = MatMul(e, w) }"
TOKENS = {"i": np.array([3, -1, 70])}


def held(made):
    """Return the distinct weights and matrices that a session holds."""
    matrices = [each for each in made._program._rest if getattr(each, "ndim", 0) == 2]
    return list({id(each): each for each in matrices}.values())


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("shape", [(3, 5), (8, 1), (70, 300), (200, 33)], ids=str)
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda w: w[::-1]])
def test_packing_directly_gives_the_same_weight(shape, layout):
    matrix, x = normal(*shape).copy(), normal(5, shape[1])
    matrix[1, 0], matrix[2, -1] = -1e-40, np.inf
    direct, usual = prepare_dense(layout(matrix)), prepare(layout(matrix))
    assert np.asarray(direct).tobytes() == np.asarray(usual).tobytes()
    assert_same(npx.fully_connected(x, direct), npx.fully_connected(x, usual))
    assert direct.nbytes == usual.nbytes


@pytest.mark.parametrize("name", ["float16", "bfloat16", "int8", "int4", "float32"])
def test_the_session_chooses_the_format(name):
    w, x = normal(256, 20), normal(3, 256)
    made = session(model(LAYER, w=w), weights=name)
    assert [each.format for each in held(made)] == [name]
    assert_same(made.run(None, {"x": x})[0], npx.fully_connected(x, prepare(w.T, name)))


def test_float64_layers_keep_their_precision():
    w, x = normal(256, 20, dtype="float64"), normal(3, 256, dtype="float64")
    made = session(model(LAYER.replace("float", "double"), w=w), weights="int8")
    np.testing.assert_allclose(made.run(None, {"x": x})[0], x @ w, atol=1e-12, strict=True)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@pytest.mark.parametrize("last", [0.5, 0.1, 2.0**-30 + 2.0**-40])
def test_values_that_fit_16_bits_are_stored_so(name, last):
    w, x = np.asarray(prepare(normal(256, 600), name)), normal(3, 256)
    w[-1, -1] = last
    made = session(model(LAYER, w=w))
    assert held(made)[0].format == (name if last == 0.5 else "float32")
    assert_same(made.run(None, {"x": x})[0], npx.fully_connected(x, prepare(w.T)))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("is_tied", [True, False])
def test_a_table_that_is_stored_twice_is_held_once(is_tied, dtype):
    table = normal(3000, 32).astype(dtype)
    w = table.T.copy()
    w[-1, -1] += not is_tied
    tolerance = 2e-3 if dtype == "float16" else 1e-5
    made = assert_matches_onnxruntime(model(TIED, table=table, w=w), TOKENS, tolerance=tolerance)
    assert len(held(made)) == (1 if is_tied else 2)


def test_a_table_is_not_quantised_with_its_layer():
    table = normal(100, 32)
    made = session(model(TIED, table=table, w=table.T), weights="int4")
    assert {type(each) for each in held(made)} == {np.ndarray, Weight}
