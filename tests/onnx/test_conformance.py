"""The installed onnx package's own node tests. It makes them as they are asked for, so ask once."""

from collections import defaultdict
from functools import cache

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx_facts import check_facts

from opsmith.onnx import backend

PASSED_BY_ONNXRUNTIME = 1578  # Of the 2,142 in onnx 1.24.
# These are random, or beyond the runner's comparison.
LEFT_OUT = ("bernoulli", "random", "training_dropout", "loop16_seq_none")


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def verdict(case):
    for inputs, expected in case.data_sets:
        try:
            prepared = backend.prepare(case.model)
            first = prepared.run([*map(as_array, inputs)])
        except Exception:
            return "refused"
        # A result that the session still holds would spoil the second run.
        for each in first:
            if isinstance(each, np.ndarray):
                each[...] = np.ones((), each.dtype)
        try:
            outputs = prepared.run([*map(as_array, inputs)])
            wanted = [*map(as_array, expected)]
            Runner.assert_similar_outputs(wanted, outputs, case.rtol, max(case.atol, 1e-6))
        except Exception:
            return "wrong"
    return "fallback" if prepared.session.fallbacks else "passed"


@cache
def cases():
    every = load_model_tests(kind="node")
    return [case for case in every if not any(word in case.name for word in LEFT_OUT)]


@pytest.mark.filterwarnings("ignore")
def test_onnxs_node_tests():
    names = defaultdict(list)
    for case in cases():
        names[verdict(case)].append(case.name)
    print({kind: len(listed) for kind, listed in names.items()})
    assert names["wrong"] == []
    assert len(names["refused"]) <= 0.02 * sum(map(len, names.values())), names["refused"]
    assert len(names["passed"]) > PASSED_BY_ONNXRUNTIME


@pytest.mark.filterwarnings("ignore")
def test_inferred_facts_hold_on_onnxs_single_nodes():
    """Once as declared, and once with unknown sizes and with all but the first input constant."""
    with_rank = set()
    for case in cases():
        graph = case.model.graph
        if len(graph.node) == 1 and not graph.node[0].domain:
            names = [each.name for each in graph.input]
            feed = dict(zip(names, map(as_array, case.data_sets[0][0]), strict=True))
            constants = [name for name in names[1:] if isinstance(feed[name], np.ndarray)]
            content = case.model.SerializeToString()
            check_facts(content, feed)
            with_rank |= set(+check_facts(content, feed, unknown_sizes=True, constants=constants))
    assert len(with_rank) > 120
