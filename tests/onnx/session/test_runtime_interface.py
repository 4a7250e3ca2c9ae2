"""What ONNX Runtime's clients touch, compared with ONNX Runtime itself."""

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import assert_same, run_python
from onnx import helper
from onnx_models import model

import opsmith.onnx as ort
from opsmith.onnx import backend

NEG = model("(float[n] x) => (y) { y = Neg(x) }")
X = np.float32([1, 2])


def test_descriptions_are_spelt_alike():
    text = """(float[n, ?, -1, 0] a, string b, seq(int64[n]) c, optional(double[2]) d, float16[] e,
        uint8[n, 3] f, bool[2] g) => (float[n, ?, ?, 0] a, seq(int64[n]) c, uint8[n, 3] f) {}"""
    proto = onnx.load_from_string(model(text, g=np.array([True, False])))
    proto.producer_name, proto.doc_string, proto.graph.doc_string, proto.domain = "abcd"
    helper.set_model_props(proto, {"character": "x\ny"})
    ours, theirs = (each.InferenceSession(proto.SerializeToString()) for each in (ort, onnxruntime))
    for method in ["get_inputs", "get_outputs", "get_overridable_initializers"]:
        assert [*map(str, getattr(ours, method)())] == [*map(str, getattr(theirs, method)())]
    for field in ort.ModelMetadata._fields:
        assert getattr(ours.get_modelmeta(), field) == getattr(theirs.get_modelmeta(), field)
    assert ours.get_providers() == theirs.get_providers()
    assert ours.get_provider_options() == theirs.get_provider_options()


def test_an_undeclared_output_is_inferred():
    (y,) = ort.InferenceSession(NEG).get_outputs()
    assert (y.type, y.shape) == ("tensor(float)", ["n"])


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_every_option_is_there_with_its_default(kind):
    ours, theirs = getattr(ort, kind)(), getattr(onnxruntime, kind)()
    for name in dir(theirs):
        if not name.startswith("_") and not callable(default := getattr(theirs, name)):
            assert getattr(ours, name) == getattr(default, "value", default), name
            setattr(ours, name, getattr(ours, name))
    with pytest.raises(AttributeError, match="no option 'threads'"):
        ours.threads = 1
    with pytest.raises(TypeError, match="log_severity_level must be of type int, got '3'"):
        ours.log_severity_level = "3"


def test_a_session_keeps_the_options_that_it_was_given():
    options = ort.SessionOptions()
    options.intra_op_num_threads = np.int64(1)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    made = ort.InferenceSession(NEG, options)
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    kept = made.get_session_options()
    assert kept.intra_op_num_threads == 1
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_what_would_change_results_is_refused():
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    for call in [options.add_initializer, options.register_custom_ops_library, ort.set_seed]:
        with pytest.raises(NotImplementedError, match=call.__name__):
            call("x")
    with pytest.raises(ValueError, match="5 is not a valid GraphOptimizationLevel"):
        options.graph_optimization_level = 5
    with pytest.raises(ValueError, match=r"weights must be None or one of.*'int3'"):
        ort.InferenceSession(NEG, weights="int3")
    with pytest.raises(TypeError, match="sess_options must be a SessionOptions"):
        ort.InferenceSession(NEG, ["CPUExecutionProvider"])
    run_options.terminate = True
    with pytest.raises(RuntimeError, match="terminate"):
        ort.InferenceSession(NEG).run(None, {"x": X}, run_options)


def test_providers_must_include_the_cpu():
    providers = ["CUDAExecutionProvider", ("CPUExecutionProvider", {"arena_extend_strategy": "x"})]
    assert ort.InferenceSession(NEG, None, providers).get_providers() == ["CPUExecutionProvider"]
    with pytest.raises(ValueError, match="CUDAExecutionProvider"):
        ort.InferenceSession(NEG, None, providers[:1])


def test_replace_onnxruntime_and_spare_the_import_of_onnx(tmp_path):
    (tmp_path / "m.onnx").write_bytes(NEG)
    code = """
        import importlib.util, sys
        import opsmith.onnx
        opsmith.onnx.replace_onnxruntime()
        opsmith.onnx.replace_onnxruntime()
        import onnxruntime, onnxruntime.capi._pybind_state
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        assert onnxruntime is opsmith.onnx and importlib.util.find_spec("onnxruntime")
        assert onnxruntime.capi._pybind_state.get_device() == "CPU"
        session = InferenceSession(sys.argv[1])
        try:
            session.run(None, {"x": [[1]]})
        except InvalidArgument:
            print(session.run(None, {"x": [1]})[0], {"onnx", "ml_dtypes"} & set(sys.modules))
        import onnx
        model = onnx.load(sys.argv[1])
        assert isinstance(model.graph, onnx.GraphProto)
        print(InferenceSession(model.SerializeToString()).run(None, {"x": [2]})[0])
    """
    assert run_python(code, tmp_path / "m.onnx") == "[-1.] set()\n[-2.]"


def test_the_backend():
    prepared = backend.prepare(onnx.load_from_string(NEG))
    for inputs in [X, [X], {"x": X}]:
        assert_same(prepared.run(inputs)["y"], -X)
    assert_same(backend.run_model(NEG, [X])[0], -X)
    assert_same(backend.run_node(helper.make_node("Mul", ["a", "a"], ["b"]), [X, X])[0], X * X)
    assert backend.supports_device("CPU")
    with pytest.raises(ValueError, match="device must be 'CPU'"):
        backend.prepare(NEG, "CUDA")
