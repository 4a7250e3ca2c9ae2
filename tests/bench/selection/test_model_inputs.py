"""A model's inputs, given and made up."""

import numpy as np
import pytest
from onnx_models import model

from opsmith.bench._errors import UsageError
from opsmith.bench._selection.model_inputs import make_feed, read_inputs
from opsmith.cli import _repeat_list_flags

ENCODER = "int64[batch, length] ids, bool[batch, length] mask, float[2, batch, 4] state"


@pytest.fixture
def feed_of(tmp_path):
    def make(inputs, *shapes, **given):
        first = inputs.partition("]")[2].split()[0].strip(",")
        (tmp_path / "m.onnx").write_bytes(model(f"({inputs}) => (y) {{ y = Identity({first}) }}"))
        return make_feed(tmp_path / "m.onnx", shapes, given)

    return make


def shapes_of(feed):
    return [array.shape for array in feed.values()]


def test_one_shape_settles_the_sizes_of_the_same_names(feed_of):
    assert shapes_of(feed_of(ENCODER, "ids=3x7")) == [(3, 7), (3, 7), (2, 3, 4)]
    assert shapes_of(feed_of(ENCODER, ids=np.ones((2, 5), ">i8"))) == [(2, 5), (2, 5), (2, 2, 4)]


def test_a_leading_axis_is_one_and_a_lone_input_needs_no_name(feed_of):
    feed = feed_of("float[n, 3] a, float[?, 2] b, float[4, n] c, int32 d")
    assert shapes_of(feed) == [(1, 3), (1, 2), (4, 1), ()]
    assert shapes_of(feed_of("float[n, m] x", "2x0")) == [(2, 0)]


def test_values_are_seeded_and_follow_the_dtype(feed_of):
    inputs = "float16[50, 40] a, uint8[50, 40] b, int64[50, 40] c, bool[50, 40] d, int32 e"
    feed = feed_of(inputs)
    assert [x.dtype for x in feed.values()] == ["float16", "uint8", "int64", "bool", "int32"]
    assert all(map(np.array_equal, feed.values(), feed_of(inputs).values()))
    assert 0.9 < feed["a"].std() < 1.1
    assert (feed["b"].min(), feed["b"].max(), feed["e"]) == (0, 255, 1)
    for flags in (feed["c"], feed["d"]):
        assert set(flags.flat) == {0, 1}
        assert flags[:, 0].all()


@pytest.mark.parametrize(
    ("inputs", "shapes", "message"),
    [
        (ENCODER, [], r"input 'ids' has the dynamic shape .* Add --shape ids=1xN,"),
        (ENCODER, ["2x3"], "takes NAME=1x3x224x224.*'ids', 'mask', 'state'"),
        (ENCODER, ["ids=2x-3"], "takes NAME="),
        (ENCODER, ["idz=2x3"], "unknown input 'idz'. Did you mean ids"),
        (ENCODER, ["ids=2x3", "ids=2x4"], "twice"),
        (ENCODER, ["ids=2x3", "state=3x2x4"], "input 'state' must have size 2 on axis 0"),
        (ENCODER, ["ids=999999999999x999999999999"], "cannot make an input of shape"),
        ("float[1, n] a, float[1, n] b, float[1, n] c", ["a=1x2", "b=1x3"], "--shape c=1xN"),
        ("float[] x", [], "declares no shape. Add --shape x=SHAPE"),
        ("string[1] x", [], "holds text. Give it in --inputs"),
        ("float[1] x, seq(float[1]) s", [], r"input 's' is a seq\(tensor\(float\)\)"),
    ],
)
def test_bad_shapes(feed_of, inputs, shapes, message):
    with pytest.raises(UsageError, match=message):
        feed_of(inputs, *shapes)


def test_bad_given_inputs(feed_of):
    with pytest.raises(UsageError, match="input 'x' must have the dtype float32"):
        feed_of("float[n] x", x=np.ones(2))
    with pytest.raises(UsageError, match="unknown input 'arr_0'"):
        feed_of("float[n] x", arr_0=np.ones(2))
    with pytest.raises(UsageError, match="both --inputs and --shape"):
        feed_of("float[n] x", "x=2", x=np.ones(2, "f"))


def test_bad_files(tmp_path):
    np.save(tmp_path / "one.npy", np.ones(2))
    np.savez(tmp_path / "pickled.npz", x=np.array([{}]))
    for name, message in [
        ("one.npy", "np.savez"),
        ("pickled.npz", "pickle"),
        ("no", "cannot read"),
    ]:
        with pytest.raises(UsageError, match=message):
            read_inputs(tmp_path / name)
    for name in ("one.npy", "no.onnx"):
        with pytest.raises(UsageError, match=name):
            make_feed(tmp_path / name, [], {})


def test_a_list_of_shapes_ends_at_the_model():
    words = _repeat_list_flags(["--shape", "a=1x2", "b/c:0=3", "3d.onnx"])
    assert words == ["--shape", "a=1x2", "--shape", "b/c:0=3", "3d.onnx"]
