"""The registry of packed functions, and the shortcut that binds keywords for them."""

import copy
import inspect
import pickle
import pydoc
import typing
import weakref

import numpy as np
import pytest
from real_mxnet import NOT_OPERATORS

from opsmith import binary, ffi, npx, vjp
from opsmith._core.declaration import record_of
from opsmith._core.shortcut import shortcut

X = np.array([[0.0, np.log(3)]])
OPERATORS = sorted(set(npx.__all__) - NOT_OPERATORS)
NATIVE = [name for name in OPERATORS if record_of(getattr(npx, name)).packed]


def packed_softmax(data=X, axis=-1, temperature=None, use_length=False):
    return ffi.get_function("npx.softmax")(data, axis, None, temperature, use_length, None, None)


def test_every_operator_is_registered():
    names = ffi.list_functions()
    assert names == sorted(names)
    assert {f"npx.{name}" for name in NATIVE} <= set(names)


def test_packed_function_takes_its_arguments_by_position():
    np.testing.assert_allclose(packed_softmax(), [[0.25, 0.75]], rtol=1e-15)
    parameters = inspect.signature(ffi.get_function("npx.pick")).parameters
    assert list(parameters) == ["data", "index", "axis", "mode", "keepdims", "out"]


def test_unknown_name():
    with pytest.raises(ValueError, match=r"'softmax'.*npx\.softmax"):
        ffi.get_function("softmax")
    with pytest.raises(TypeError, match="string"):
        ffi.get_function(3)


def test_wrong_count_or_keywords():
    with pytest.raises(TypeError, match=r"npx\.softmax takes 7 arguments, got 1"):
        ffi.get_function("npx.softmax")(X)
    with pytest.raises(TypeError, match="keyword"):
        ffi.get_function("npx.softmax")(data=X)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"data": None}, TypeError, "data must be an array, got None"),
        ({"axis": 1.5}, TypeError, "axis must be an integer, got the float 1.5"),
        ({"axis": True}, TypeError, "axis must be an integer, got True"),
        ({"axis": {}}, TypeError, "axis must be an integer, got dict"),
        ({"axis": 2**64}, ValueError, "axis does not fit in 64 bits"),
        ({"axis": 2}, np.exceptions.AxisError, r"axis 2 is out of bounds .* \(1, 2\)"),
        ({"temperature": "hot"}, TypeError, "temperature must be a number, got 'hot'"),
        ({"use_length": "no"}, TypeError, "use_length must be True or False, got 'no'"),
        ({"use_length": True}, ValueError, "use_length is True"),
    ],
)
def test_native_errors_arrive_as_python_exceptions(arguments, error, message):
    with pytest.raises(error, match=f"^softmax: {message}") as caught:
        packed_softmax(**arguments)
    assert caught.type is error


def test_numpy_scalars_are_options():
    got = packed_softmax(axis=np.int8(1), temperature=np.float32(0.5), use_length=np.False_)
    np.testing.assert_allclose(got, [[0.1, 0.9]], rtol=1e-15)


@pytest.mark.parametrize("name", NATIVE)
def test_python_body_passes_what_the_shortcut_would(name, monkeypatch):
    body = inspect.unwrap(getattr(npx, name))
    packed = ffi.get_function(f"npx.{name}")
    for variable, value in list(body.__globals__.items()):
        if value is packed:
            monkeypatch.setitem(body.__globals__, variable, lambda *arguments: arguments)
    # `resize` has further packed parameters, for the entries of a tuple.
    names = tuple(inspect.signature(packed).parameters)
    names = tuple(each for each in names if each in inspect.signature(body).parameters)
    assert body(**{name: name for name in names}) == names


@pytest.mark.parametrize("name", OPERATORS)
def test_operator_behaves_like_a_function(name):
    operator = getattr(npx, name)
    assert operator.__name__ == name
    assert inspect.isroutine(operator)
    assert pickle.loads(pickle.dumps(operator)) is operator
    assert copy.deepcopy(operator) is operator
    assert weakref.ref(operator)() is operator
    assert typing.get_type_hints(operator).keys() > inspect.signature(operator).parameters.keys()
    assert f"{name}(" in pydoc.render_doc(operator, renderer=pydoc.plaintext)


def test_keywords_in_any_order_or_built_at_run_time():
    options = {"keepdims": True, "mode": "wrap", "axis": 0, "index": [3], "data": [[1], [2]]}
    assert npx.pick(**options).tolist() == [[2]]
    rebuilt = {"".join(list(name)): value for name, value in options.items()}
    assert npx.pick(**rebuilt).tolist() == [[2]]


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((), {}, "missing 2 required"),
        ((X,), {"axis": 0}, "missing 1 required"),
        ((X, [0]), {"data": X}, "multiple values for argument 'data'"),
        ((X, [0]), {"axes": 0}, "unexpected keyword argument 'axes'"),
        ((X, [0], 1, "clip", False, None), {}, "positional arguments but 6 were given"),
    ],
)
def test_calls_that_do_not_fit_get_pythons_errors(arguments, keywords, message):
    with pytest.raises(TypeError, match=message):
        npx.pick(*arguments, **keywords)


def test_shortcut_refuses_a_function_that_lacks_a_packed_parameter():
    with pytest.raises(TypeError, match="no parameter act_type"):
        shortcut(lambda data, out=None: None, ffi.get_function("npx.activation"))


@pytest.mark.parametrize("no_bias", [True, 1, np.True_])
def test_ignored_bias_does_not_widen_the_result(no_bias):
    x = np.ones((1, 1), np.float32)
    y = npx.fully_connected(x, x, np.array([5.0]), no_bias=no_bias)
    assert (y.dtype, y.tolist()) == (np.float32, [[1]])


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_packed_function_pickles_by_its_name(protocol):
    packed = ffi.get_function("npx.batch_norm.training")
    stored = pickle.dumps(packed, protocol)
    assert pickle.loads(stored) is copy.deepcopy(packed) is packed
    with pytest.raises(ValueError, match=r"no function is called 'npx\.batch_norm\.draining'"):
        pickle.loads(stored.replace(b"training", b"draining"))


@pytest.mark.parametrize(
    ("op", "theirs", "ours"),
    [
        (npx.convolution, "padding", "pad"),
        (npx.convolution, "groups", "num_group"),
        (npx.convolution, "dilation", "dilate"),
        (npx.group_norm, "groups", "num_groups"),
        (npx.softmax, "dim", "axis"),
        (npx.dropout, "dim", "axes"),
        (npx.pick, "keepdim", "keepdims"),
        (npx.fully_connected, "act_type", "activation"),
        (npx.attention, "attn_mask", "mask"),
        (npx.rope, "theta", "base"),
        (npx.sort, "dim", "axis"),
        (npx.softmax, "temprature", "temperature"),
        (binary.convolution, "padding", "pad"),
    ],
)
def test_an_unknown_keyword_gets_ours(op, theirs, ours):
    words = f"{op.__name__}.* unexpected keyword argument '{theirs}'. Did you mean '{ours}'"
    with pytest.raises(TypeError, match=words):
        op(X, **{theirs: 1})
    if op is not binary.convolution:
        with pytest.raises(TypeError, match=words):
            vjp(op, X, **{theirs: 1})
