"""Small ONNX models from text, and their results on opsmith and on ONNX Runtime."""

import numpy as np
import onnx.parser
import onnxruntime
from onnx import numpy_helper
from onnx_facts import check_facts

import opsmith.onnx

Level = opsmith.onnx.GraphOptimizationLevel


def model(text, opset=21, **weights):
    """Return the bytes of a model whose graph is in ONNX's textual syntax, with these initializers.

    For example: `model("(float[n, 3] x) => (y) { y = Add(x, bias) }", bias=np.ones(3, "f"))`.
    """
    imports = f'["" : {opset}, "com.microsoft" : 1]'
    proto = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> test {text}")
    for name, array in weights.items():
        proto.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return proto.SerializeToString()


def session(content, level=Level.ORT_ENABLE_ALL, **keywords):
    options = opsmith.onnx.SessionOptions()
    options.graph_optimization_level = level
    return opsmith.onnx.InferenceSession(content, options, **keywords)


def steps(content_or_session):
    """Return the kind of each step that a model runs."""
    is_content = isinstance(content_or_session, bytes)
    made = session(content_or_session) if is_content else content_or_session
    return [step.op for step in made._program.steps]


def on_onnxruntime(content, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(content, options).run(None, feed)


def assert_matches_onnxruntime(content, *feeds, tolerance=1e-5):
    """With the passes and without, and with no fallback. Returns the session that has the passes.

    Floats may differ by `tolerance` times their largest magnitude. Inferred facts are checked too.
    """
    sessions = [session(content, Level.ORT_DISABLE_ALL), session(content)]
    for feed in feeds:
        wanted = on_onnxruntime(content, feed)
        check_facts(content, feed)
        check_facts(content, feed, unknown_sizes=True)
        for each in sessions:
            assert not each.fallbacks
            for got, want in zip(each.run(None, feed), wanted, strict=True):
                assert (got.shape, got.dtype) == (want.shape, want.dtype)
                if want.dtype.kind == "f":
                    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
                    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest)
                else:
                    np.testing.assert_array_equal(got, want)
    return sessions[-1]
