"""The packed function for one direction with separate weights, against ONNX Runtime."""

import numpy as np
import pytest
from helpers import assert_close, assert_same, normal

from opsmith import ffi, prepare

layer = ffi.get_function("npx.rnn.layer")

# ONNX's operator, where each of our gates is in its order, and its attributes.
CELLS = {
    "lstm": ("LSTM", [0, 2, 3, 1], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "gru_reset_first": ("GRU", [1, 0, 2], {}),
    "rnn_tanh": ("RNN", [0], {}),
}
every_cell = pytest.mark.parametrize("cell", CELLS)


def weights_of(cell, features, size):
    outputs = len(CELLS[cell][1]) * size
    return [normal(outputs, features) / 4, normal(outputs, size) / 8, normal(2 * outputs)]


def run_node(op_type, feeds, results, **attributes):
    helper = pytest.importorskip("onnx").helper
    onnxruntime = pytest.importorskip("onnxruntime")
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in feeds.items()
    ]
    node = helper.make_node(op_type, list(feeds), results, **attributes)
    outputs = map(helper.make_empty_tensor_value_info, results)
    graph = helper.make_graph([node], op_type, inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


@pytest.mark.usefixtures("every_isa")
@every_cell
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("lengths", [[1], [5, 2, 5, 1]], ids=str)
def test_it_computes_onnxs_operators(cell, reverse, lengths):
    (op_type, order, attributes), size = CELLS[cell], 70
    x, lengths = normal(max(lengths), len(lengths), 6), np.array(lengths, "int32")
    hidden, memory = normal(2, 1, len(lengths), size)
    w, r, b = weights_of(cell, 6, size)
    feeds = {"x": x, "w": w[None], "r": r[None], "b": b[None], "lengths": lengths, "h": hidden}
    feeds |= {"c": memory} if cell == "lstm" else {}
    attributes = attributes | {"direction": "reverse" if reverse else "forward"}
    results = ["y", "last_h", "last_c"][: 2 + (cell == "lstm")]
    y, *last = run_node(op_type, feeds, results, hidden_size=size, **attributes)

    w, r = (each.reshape(len(order), -1)[order].reshape(each.shape) for each in (w, r))
    b = b.reshape(2, len(order), size)[:, order].ravel()
    for ready in (np.asarray, prepare):
        got = layer(x, ready(w), ready(r), b, hidden, feeds.get("c"), lengths, cell, reverse, None)
        for ours, theirs in zip(got, [y[:, 0], *last], strict=True):
            assert_close(ours, theirs, atol=1e-5)


@pytest.mark.usefixtures("every_isa")
@every_cell
@pytest.mark.parametrize("stored", ["bfloat16", "int8", "float64"])
def test_a_prepared_weight_counts_as_its_values(cell, stored):
    *plain, bias = weights_of(cell, 6, 20)
    weights = [prepare(each, stored) for each in plain]
    for dtype in ("float32", "float64"):
        x, rest = normal(3, 2, 6, dtype=dtype), (bias, None, None, None, cell, False, None)
        got, want = layer(x, *weights, *rest)[0], layer(x, *map(np.asarray, weights), *rest)[0]
        assert_close(got, want, atol=64 * np.finfo(want.dtype).eps)


@every_cell
def test_a_step_at_a_time_gives_the_same_bits(cell):
    x, (*plain, bias) = normal(5, 1, 6), weights_of(cell, 6, 40)
    weights, states = [*map(prepare, plain), bias], [None, None]
    for step, want in zip(x, layer(x, *weights, *states, None, cell, False, None)[0], strict=True):
        y, *last = layer(step[None], *weights, *states, None, cell, False, None)
        states[: len(last)] = last
        assert_same(y[0], want)
