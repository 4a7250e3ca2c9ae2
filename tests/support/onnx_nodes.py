"""One ONNX node on ONNX Runtime, as an independent answer."""

import pytest


def run_node(op_type, *arrays, **attributes):
    helper = pytest.importorskip("onnx.helper")
    feeds = {f"input_{at}": array for at, array in enumerate(arrays)}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in feeds.items()
    ]
    node = helper.make_node(op_type, feeds, ["output"], **attributes)
    graph = helper.make_graph(
        [node], op_type, inputs, [helper.make_empty_tensor_value_info("output")]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]
