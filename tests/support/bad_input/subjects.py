"""Valid calls of every public function and every packed one, for the tests to spoil."""

import copy
import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from unittest import mock

import families
import numpy as np
from helpers import normal, positive
from samples import SMALL

import opsmith
from opsmith import binary, ffi, kernels, npx
from opsmith._core.declaration import record_of
from opsmith.binary import PackedBits


class Accepted(BaseException):
    """Raised in place of long work, once the arguments have passed their checks."""


@dataclass(frozen=True)
class Subject:
    name: str
    function: Callable
    # Every parameter, by name.
    arguments: dict
    # An error must hold one of these words. With none, opsmith itself must have raised it.
    labels: tuple


def subject(name, function, labels=None, /, **given):
    """The parameters that are not given take their defaults, so that they are spoiled too."""
    parameters = inspect.signature(function).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    labels = (name.rpartition(".")[2],) if labels is None else labels
    return Subject(name, function, defaults | given, labels)


def _of(module, name, /, **given):
    """A function that can fill `out` is given one."""
    prefix = module.__name__.removeprefix("opsmith.")
    call = subject(f"{prefix}.{name}", getattr(module, name), **given)
    if "out" in call.arguments:
        result = call.function(**copy.deepcopy(call.arguments))
        call.arguments["out"] = np.ones_like(result) if isinstance(result, np.ndarray) else None
    return call


# No two axes have the same size, so that one can be resized in all the arrays that share it.
X, ROWS = normal(2, 4, 5, 6), normal(5, 6)
MASK = normal(2, 1, 5, 6) > -0.5
INDEX = np.arange(40).reshape(2, 4, 5) % 6
AFFINE = {"gamma": normal(4), "beta": normal(4, seed=1)}
NORM = {"x": X, **AFFINE, "running_mean": normal(4, seed=2), "running_var": positive(4)}
CODES = np.arange(35, dtype="uint8").reshape(5, 7)
WEIGHT = opsmith.prepare(ROWS, "float16")


def _npx():
    last = {"data": normal(2, 5, 6, 4), "layout": "NHWC"}
    calls = [
        ("activation", {"data": X, "act_type": "tanh"}),
        ("argsort", {"data": X}),
        ("attention", {"query": X, "key": normal(2, 1, 7, 6), "value": normal(2, 1, 7, 3)}),
        (
            "attention",
            {"query": X, "key": X, "value": X, "mask": normal(2, 1, 5, 5), "causal": True},
        ),
        ("batch_dot", {"a": X, "b": normal(2, 4, 6, 3)}),
        ("batch_norm", NORM),
        ("batch_norm", {**NORM, "training": True}),
        ("convolution", {"data": X, "weight": normal(8, 4, 3, 3), "bias": normal(8), "pad": 1}),
        ("convolution", {"data": X, "weight": normal(4, 1, 3, 3), "num_group": 4}),
        ("convolution", {**last, "weight": normal(8, 1, 1, 4), "stride": 2}),
        ("deconvolution", {"data": X, "weight": normal(4, 8, 3, 3), "bias": normal(8)}),
        ("deconvolution", {**last, "weight": normal(4, 3, 3, 8), "stride": 2}),
        ("dropout", {"data": X}),
        ("dropout", {"data": X, "axes": (1,), "rng": 0, "training": True}),
        ("embedding", {"data": INDEX, "weight": normal(6, 3)}),
        ("fully_connected", {"x": ROWS, "weight": normal(3, 6), "bias": normal(3)}),
        ("group_norm", {"data": X, **AFFINE, "num_groups": 2}),
        ("layer_norm", {"data": X, **AFFINE, "axis": 1}),
        ("leaky_relu", {"data": X, "gamma": normal(4), "act_type": "prelu"}),
        ("leaky_relu", {"data": X, "act_type": "rrelu"}),
        ("log_softmax", {"data": X, "axis": 1}),
        ("masked_log_softmax", {"data": X, "mask": MASK, "axis": 1}),
        ("masked_softmax", {"data": X, "mask": MASK}),
        ("one_hot", {"data": INDEX, "depth": 6}),
        ("one_hot", {"data": INDEX, "depth": 6, "on_value": 5, "dtype": "int8"}),
        ("pick", {"data": X, "index": INDEX, "mode": "wrap"}),
        ("pooling", {"data": X, "kernel": 3, "pad": 1}),
        ("pooling", {**last, "kernel": 2, "pool_type": "avg", "pooling_convention": "full"}),
        ("pooling", {"data": X, "kernel": 2, "stride": 2, "pool_type": "lp", "p_value": 2}),
        ("rms_norm", {"data": X, "gamma": normal(4), "axis": 1}),
        ("rope", {"data": X, "positions": INDEX}),
        ("set_np", {}),
        ("softmax", {"data": X, "length": INDEX}),
        ("sort", {"data": X, "axis": 1}),
        ("topk", {"data": X, "k": 2, "ret_typ": "both"}),
        ("topk", {"data": X, "k": 2, "ret_typ": "mask", "axis": 1}),
        ("waitall", {}),
    ]
    calls += [call for family in families.collect("SUBJECTS") for call in family]
    listed = {name for name, _ in calls}
    calls += [(name, c.arrays | c.options) for name, c in SMALL.items() if name not in listed]
    return [_of(npx, name, **given) for name, given in calls]


def _binary():
    bits, weight, filters = binary.pack(ROWS), normal(3, 6), normal(8, 4, 3, 3)
    calls = [
        ("binarize", {"x": X}),
        ("convolution", {"x": X, "weight": filters, "pad": 1, "scale": 0.5, "bias": normal(8)}),
        ("convolution", {"x": binary.pack(X, 1), "weight": binary.pack(filters, 1)}),
        ("dense", {"x": ROWS, "weight": weight, "scale": 0.5, "bias": normal(3)}),
        ("dense", {"x": bits, "weight": binary.pack(weight)}),
        ("hamming", {"a": CODES[:2].copy(), "b": CODES}),
        ("hamming", {"a": bits, "b": bits}),
        ("pack", {"x": X, "axis": 1}),
        ("popcount", {"bits": bits}),
        ("search", {"queries": CODES[:2].copy(), "codes": CODES, "k": 3, "mask": np.ones(5, bool)}),
        ("unpack", {"bits": bits}),
        ("xnor", {"a": bits, "b": bits[0]}),
    ]
    yield from (_of(binary, name, **given) for name, given in calls)

    def member(name, function, **given):
        return subject(f"binary.PackedBits{name}", function, ("PackedBits", "from_bytes"), **given)

    def read_everything(array, nbits, axis):
        made = PackedBits.from_bytes(array, nbits, axis=axis)
        sizes = made.shape, made.ndim, made.axis, made.nbits, made.nbytes, made.device, len(made)
        return sizes, repr(made), made.to_bytes(), pickle.loads(pickle.dumps(made))

    yield member("", read_everything, array=CODES, nbits=None, axis=-1)
    yield member(".from_bytes", PackedBits.from_bytes, array=CODES, nbits=50)
    yield member(".to_bytes", bits.to_bytes)
    yield member(".__getitem__", bits.__getitem__, rows=np.array([0, 4]))
    yield member(".__eq__", bits.__eq__, other=bits)


def _kernels():
    head = {"in_params": "float32 x", "out_params": "float32 y", "name": "sample"}
    body = {**head, "operation": "y = x"}
    fold = {**head, "map_expr": "x", "reduce_expr": "a + b", "post_map_expr": "y = a"}
    fold["identity"] = 0

    def definition(name, given):
        """Generating the source finds most of what compiling it would, in far less time."""
        call = subject(f"kernels.{name}", getattr(kernels, name), (), **given)
        return replace(call, function=lambda **arguments: call.function(**arguments).source(ROWS))

    yield definition("ElementwiseKernel", body)
    yield definition("ReductionKernel", fold)
    yield definition("elementwise", {**body, "options": ()})
    yield definition("reduce", {**fold, "options": ()})

    # The dtypes are fixed, since each new one would be compiled.
    add = kernels.ElementwiseKernel("float32 x, int8 n", "float32 y", "y = x + n", "sample")
    take = kernels.ElementwiseKernel("raw float32 x", "float32 y", "y = x[i]", "sample")
    total = kernels.ReductionKernel(**fold)

    def methods(kernel, arrays, **options):
        for method in ("__call__", "source"):

            def call(method=method, **given):
                return getattr(kernel, method)(*[given.pop(name) for name in arrays], **given)

            name = f"kernels.{type(kernel).__name__}.{method}"
            yield Subject(name, call, {**arrays, **options, "device": None}, ("sample",))

    yield from methods(add, {"x": ROWS, "n": 2, "y": np.ones_like(ROWS)}, size=None)
    yield from methods(take, {"x": ROWS}, size=30)
    yield from methods(total, {"x": ROWS}, out=np.ones(5, "float32"), axis=1, keepdims=False)


def _runtime():
    for name in (
        "get_include",
        "get_isa",
        "get_library",
        "get_num_threads",
        "list_devices",
        "list_isas",
    ):
        yield _of(opsmith, name)
    yield _of(opsmith, "set_num_threads", n=2)
    yield _of(opsmith, "to_device", array=X, device="cpu")


def _weights():
    def read_everything(version, shape, dtype, format, stored):
        made = load(version, shape, dtype, format, stored)
        return made.nbytes, repr(made), np.asarray(made), pickle.loads(pickle.dumps(made))

    def prepared(call):
        def run(format, weight, **given):
            return call.function(weight=opsmith.prepare(weight, format), **given)

        arguments = call.arguments | {"format": "float16"}
        return Subject(f"prepared.{call.name}", run, arguments, (*call.labels, "prepare"))

    yield _of(opsmith, "prepare", weight=ROWS, dtype="bfloat16")
    load, state = WEIGHT.__reduce__()
    fields = dict(zip(inspect.signature(read_everything).parameters, state, strict=True))
    yield subject("opsmith.Weight", read_everything, **fields)
    layers = [call for call in NPX if "weight" in call.arguments]
    yield from map(prepared, layers)
    for call in (each for each in layers if each.name in ("npx.embedding", "npx.fully_connected")):
        weight = opsmith.prepare(call.arguments["weight"])
        yield _through_vjp(replace(call, arguments=call.arguments | {"weight": weight}))


def _ffi():
    def register(name, function, override):
        # Nothing leaves the registry, so the names keep to a corner of it.
        name = f"spoiled.{name}" if isinstance(name, str) else name
        return ffi.register_function(name, function, override=override)

    def decorate(name, function):
        return ffi.with_signature(name)(function)

    def stopped_at(target, call):
        """What follows the checks needs a compiler, and tests/ffi/c_interface covers it."""
        stop = mock.patch(target, mock.Mock(side_effect=Accepted))
        return replace(call, function=stop(call.function))

    yield _of(ffi, "get_function", name="npx.relu")
    yield _of(ffi, "list_functions")
    loading = _of(ffi, "load_library", path=opsmith.get_library())
    yield stopped_at("opsmith._native.load_library", loading)
    yield subject("ffi.register_function", register, name="valid", function=len, override=True)
    yield subject("ffi.with_signature", decorate, name="npx.relu", function=lambda data, out: None)
    yield stopped_at("opsmith.ffi._tvm._load_bridge", _of(ffi, "to_tvm_ffi", name="npx.relu"))
    yield stopped_at("opsmith.ffi._tvm._load_bridge", _of(ffi, "register_with_tvm_ffi"))


class BrokenPullbackError(Exception):
    """A forward pass succeeded, and its own result was then refused as the gradient."""


def _pull(pullback, result):
    try:
        return pullback(result[0] if isinstance(result, tuple) else result)
    except (TypeError, ValueError, IndexError) as error:
        raise BrokenPullbackError(error) from error


def _without_out(call):
    return {name: None if name == "out" else value for name, value in call.arguments.items()}


def differentiable_names(op):
    return record.differentiable_by_position if (record := record_of(op)) else ()


def _through_vjp(call):
    op = call.function
    names = list(inspect.signature(op).parameters)
    leading = names[: 1 + max(map(names.index, differentiable_names(op)))]

    def run(argnums, grad, **given):
        args = [given.pop(name) for name in leading]
        result, pullback = opsmith.vjp(op, *args, argnums=argnums, **given)
        return _pull(pullback, result) if grad is None else pullback(grad)

    arguments = {**_without_out(call), "argnums": None, "grad": None}
    return Subject("opsmith.vjp", run, arguments, (*call.labels, "vjp"))


def _has_gradient(call):
    return differentiable_names(call.function) and call.arguments.get("ret_typ") != "mask"


def _gradients():
    yield from map(_through_vjp, filter(_has_gradient, NPX))
    yield subject("opsmith.vjp", lambda op: opsmith.vjp(op, X), op=npx.relu)


def _through_autograd(call, op):
    from autograd import make_vjp

    if not _has_gradient(call):
        return replace(call, name=f"autograd.{call.name}", function=op)
    traced = differentiable_names(op)[0]

    def run(**given):
        value = given.pop(traced)
        if type(value) is not np.ndarray or value.dtype.kind != "f" or value.size > X.size**2:
            return op(**given, **{traced: value})

        def first_result(value):
            result = op(**given, **{traced: value})
            return result[0] if isinstance(result, tuple) else result

        return _pull(*make_vjp(first_result)(value))

    return Subject(f"autograd.{call.name}", run, _without_out(call), call.labels)


def _autograd():
    try:
        from opsmith import autograd
    except ImportError:
        return
    sign = subject("npx.sign", autograd.sign, data=X)
    for call in {each.name: each for each in [*reversed(NPX), sign]}.values():
        yield _through_autograd(call, getattr(autograd.npx, call.labels[0]))
    yield replace(_through_vjp(sign), name="autograd.sign")
    forward = kernels.elementwise("T x", "T y", "y = x", "sample")
    backward = kernels.elementwise("T gy", "T gx", "gx = gy", "sample")
    yield _of(autograd, "differentiable", forward=forward, backward=backward)


# What the packed functions take beyond the arguments of the public function of the same name.
PACKED_EXTRAS = {
    "binary.convolution": {"x_bits": None, "weight_bits": None, "scale": normal(8)},
    "binary.dense": {"x_bits": None, "weight_bits": None, "scale": normal(3)},
    "binary.popcount": {"bits": CODES, "nbits": 56},
    "npx.attention": {
        **{"statistics": positive(2, 4, 5, 2), "of_mask": False},
        **dict.fromkeys(("of_query", "of_key", "of_value"), True),
    },
    "npx.batch_norm": {"of_x": True, "of_parameters": True, "mean": normal(4)},
    "npx.dropout": {"key": 1},
    "npx.embedding": {"input_dim": 6},
    "npx.group_norm": {"of_data": True, "of_parameters": True},
    "npx.layer_norm": {"of_data": True, "of_parameters": True},
    "npx.one_hot": {"values": normal(2)},
    "npx.rms_norm": {"of_data": True, "of_parameters": True},
    "npx.prepare": {
        "weight": WEIGHT,
        "stored": np.ones(12, "uint8"),
        "shape": np.array([2, 3]),
        "format": "float16",
        "dtype": "float32",
    },
    "npx.rope": {"cos": ROWS, "sin": ROWS, "rotated": 6},
    "npx.sort": {"values": X},
    "npx.scatter": {
        "values": normal(2, 4, 5),
        "index": INDEX,
        "like": X,
        "axis": -1,
        "mode": "clip",
    },
    "npx.softmax": {"mask": None, "logarithm": False},
    "runtime.allow_vector_popcount": {"allowed": True},
    "runtime.cap_threads": {"n": 0},
    "runtime.cast": {"data": X.T, "dtype": "float16"},
    "runtime.cgroup_quota": {"membership": "/proc/self/cgroup", "mount": "/sys/fs/cgroup"},
    "runtime.concatenate": {"parts": [X, X], "axis": 0},
    "runtime.contiguous": {"data": X.T},
    "runtime.force_method": {"choice": "sort", "method": None},
    "runtime.last_method": {"choice": "sort"},
    "runtime.limit_byte_dot": {"best": "quads"},
    "runtime.set_isa": {"isa": opsmith.list_isas()[0]},
    "runtime.set_num_threads": {"n": 2},
    "runtime.supports_isa": {"isa": "baseline"},
}
for extras in families.collect("PACKED_EXTRAS"):
    PACKED_EXTRAS |= extras
# Their operands are laid out as channels first, or unpacked, whatever the public call's are.
_FIRST_CALL_ONLY = ("binary.", "npx.leaky_relu.gamma_gradient")


def _packed(name):
    function, family = ffi.get_function(name), ".".join(name.split(".")[:2])
    parameters = inspect.signature(function).parameters
    public = [call for call in (*NPX, *BINARY) if call.name == family]
    for call in (public[:1] if name.startswith(_FIRST_CALL_ONLY) else public) or [None]:
        known = {}
        if call:
            result = call.function(**copy.deepcopy(call.arguments))
            known = {**call.arguments, "grad": result, "result": result, "pooled": result}
        known |= {"out": None, **PACKED_EXTRAS.get(family, {})}
        known |= {"act_type": "elu"} if name == "npx.leaky_relu.by_rows" else {}
        known |= {"weight": ROWS} if name in ("npx.prepare", "npx.prepare.dense") else {}
        # A new function with no sample is left out here, and a test then asks for one.
        if known.keys() >= parameters.keys():
            arguments = {parameter: known[parameter] for parameter in parameters}
            label = family.partition(".")[2]
            yield Subject(
                f"packed.{name}", lambda **given: function(*given.values()), arguments, (label,)
            )


NPX, BINARY = _npx(), list(_binary())
PACKED_NAMES = ffi.list_functions()
SUBJECTS = [*NPX, *BINARY, *_kernels(), *_runtime(), *_ffi(), *_gradients(), *_autograd()]
SUBJECTS += _weights()
SUBJECTS += [call for name in PACKED_NAMES for call in _packed(name)]
