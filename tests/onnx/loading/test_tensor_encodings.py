"""Every way in which a file can hold a tensor, against onnx's own reading of it."""

import numpy as np
import onnx
import pytest
from helpers import assert_same, normal
from onnx import TensorProto, helper, numpy_helper
from onnx_models import model, session

import opsmith.onnx as ort

CODES = [code for code in TensorProto.DataType.values() if code]


def holding(tensor):
    proto = onnx.load_from_string(model("() => (w) {}"))
    is_dense = isinstance(tensor, TensorProto)
    (proto.graph.initializer if is_dense else proto.graph.sparse_initializer).append(tensor)
    return proto.SerializeToString()


def read(content):
    return session(content).run(None, {})[0]


def sample(code, shape):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    numbers = np.random.default_rng(code).integers(-100, 100, shape)
    if code == TensorProto.STRING:
        return np.vectorize("é{}".format, [object])(numbers)
    values = numbers + 1j if dtype.kind == "c" else numbers
    if "float" in dtype.name:
        values = 2.0 ** (numbers % 3) * (1 if "e8m0" in dtype.name else np.sign(numbers))
    return np.asarray(values).astype(dtype)


@pytest.mark.parametrize("code", CODES, ids=TensorProto.DataType.Name)
def test_each_type_in_raw_data_and_in_its_own_field(code):
    for shape in [(), (0, 2), (3, 3), (4201,)]:
        array = np.asarray(sample(code, shape))
        listed = helper.make_tensor("w", code, shape, array.ravel().tolist())
        for tensor in [numpy_helper.from_array(array, "w"), listed]:
            got, want = read(holding(tensor)), numpy_helper.to_array(tensor)
            assert (got.dtype, got.shape, got.tolist()) == (want.dtype, shape, want.tolist())


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers_and_constants(indices):
    values = numpy_helper.from_array(np.float32([7, 8]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    proto = onnx.load_from_string(model("() => (w) {}"))
    proto.graph.node.append(helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    for content in [holding(sparse), proto.SerializeToString()]:
        assert_same(read(content), np.float32([[0, 7, 0], [0, 0, 8]]))


@pytest.mark.parametrize(
    ("attribute", "want"),
    [
        ("value = int32[2] {1, 2}", np.int32([1, 2])),
        ("value_float = 1.5", np.array(1.5, "f")),
        ("value_floats = [1.5]", np.float32([1.5])),
        ("value_int = 3", np.array(3)),
        ("value_ints = [3, 4]", np.array([3, 4])),
        ('value_string = "a"', np.array("a", object)),
        ('value_strings = ["a", "bc"]', np.array(["a", "bc"], object)),
    ],
)
def test_each_form_of_constant(attribute, want):
    assert_same(read(model(f"() => (y) {{ y = Constant<{attribute}>() }}")), want)


@pytest.mark.parametrize("padding", range(4))
def test_large_tensors_in_subgraphs_and_functions_at_any_alignment(padding, tmp_path):
    a, b, c = (normal(30_000, seed=seed) for seed in range(3))
    text = """(bool p) => (y) {
        y = If(p) <then_branch = t () => (u) { k = Constant<value_int = 0>()  u = Add(k, a) },
                   else_branch = e () => (v) { v = com.microsoft.F() }> }
        <domain: "com.microsoft", opset_import: ["" : 21]>
        F () => (k) { k = Constant<value_int = 0>() }"""
    proto = onnx.load_from_string(model(text, a=a))
    proto.producer_name = "x" * padding
    nodes = [proto.graph.node[0].attribute[0].g.node[0], proto.functions[0].node[0]]
    for node, array in zip(nodes, [b, c], strict=True):
        node.attribute[0].CopyFrom(helper.make_attribute("value", numpy_helper.from_array(array)))
    onnx.save(proto, tmp_path / "model.onnx")
    for source in [proto.SerializeToString(), tmp_path / "model.onnx"]:
        made = ort.InferenceSession(source)
        assert_same(made.run(None, {"p": np.array(True)})[0], a + b)
        assert_same(made.run(None, {"p": np.array(False)})[0], c)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"dims": [1 << 40], "raw_data": bytes(8)}, "need 4398046511104 bytes, but its data has 8"),
        ({"dims": [1 << 40], "raw_data": bytes(1 << 15)}, "but its data has 32768"),
        ({"dims": [1 << 62, 1 << 62]}, "but its data has 0"),
        ({"dims": [1], "float_data": [1, 2]}, "need 4 bytes, but its data has 8"),
        ({"dims": [-1, -1], "float_data": [1]}, "no array can have the dims"),
        ({"dims": [5000], "float_data": [1] * 5000, "data_type": 6}, "stored in float_data"),
        ({"dims": [1 << 40], "data_type": 8}, "strings, but its data has 0"),
        ({"data_type": 0}, "no element type"),
    ],
)
def test_dims_must_agree_with_the_data(fields, complaint):
    with pytest.raises(ValueError, match=f"tensor 'w': .*{complaint}"):
        read(holding(TensorProto(**{"name": "w", "data_type": 1, **fields})))


@pytest.mark.parametrize(
    ("index", "dims", "complaint"),
    [(-1, [4], "outside its dims"), (4, [4], "outside its dims"), (0, [1 << 30], "too large")],
)
def test_bad_sparse_tensors(index, dims, complaint):
    values = numpy_helper.from_array(np.float32([7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([index])), dims)
    with pytest.raises(ValueError, match=f"tensor 'w': .*{complaint}"):
        read(holding(sparse))
