"""One ONNX node at a time: against ONNX Runtime, or called directly so that views stay views."""

import numpy as np
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from onnx_models import assert_matches_onnxruntime

from opsmith.onnx._ir.graph import Node, Value
from opsmith.onnx._running.program import build


def ints(values):
    return np.array(values, np.int64)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def laid_out(x, order):
    """Return the same values, with the axes in memory in this order."""
    return x.transpose(order).copy().transpose(np.argsort(order).tolist())


@st.composite
def tensors(draw, min_rank=1, max_rank=4, min_size=1, max_size=5):
    """Floats in any memory order."""
    shape = draw(st.lists(st.integers(min_size, max_size), min_size=min_rank, max_size=max_rank))
    return laid_out(normal(*shape), draw(st.permutations(range(len(shape)))))


@st.composite
def axes_of(draw, rank, min_count=1):
    """Distinct axes in any order, each counted from either end."""
    axes = draw(st.permutations(range(rank)))[: draw(st.integers(min_count, rank))]
    return [axis - rank * draw(st.booleans()) for axis in axes]


def call(op, *inputs, outputs=1, **attributes):
    return build(Node(op, [Value() for _ in inputs], outputs, **attributes))(*inputs)


def check(op, *inputs, opset=21, outputs=1, tolerance=1e-6, **attributes):
    """Compare with ONNX Runtime, with the inputs after the first fed, and then as constants."""
    names = ["" if each is None else f"x{i}" for i, each in enumerate(inputs)]
    given = {name: each for name, each in zip(names, inputs, strict=True) if name}
    node = helper.make_node(op, names, [f"y{i}" for i in range(outputs)], **attributes)
    results = [helper.make_empty_tensor_value_info(name) for name in node.output]
    for count in {len(given), 1}:
        feed = dict(list(given.items())[:count])
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), None)
            for name, each in feed.items()
        ]
        constants = [numpy_helper.from_array(given[name], name) for name in given.keys() - feed]
        graph = helper.make_graph([node], "test", declared, results, constants)
        proto = helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]
        )
        assert_matches_onnxruntime(proto.SerializeToString(), feed, tolerance=tolerance)
