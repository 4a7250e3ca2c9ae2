"""Every method of every choice, forced on problems that it would not be given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import reference
import tolerance
from convolutions import geometries, operands
from helpers import assert_close, assert_right, assert_same, channels_last, normal, planted
from hypothesis import given, settings
from hypothesis import strategies as st
from methods import METHODS, forcing, last_method
from pullbacks import check_by_differences, pull_back
from sorting import FAMILIES, assert_same_bits, stable_order

import opsmith
from opsmith import binary, npx

DTYPES = st.sampled_from(["float32", "float64"])
# Whenever these can compute a problem, they are chosen.
NEVER_PASSED_OVER = {
    "convolution": {"no_channels", "tiled_depthwise"},
    "deconvolution": {"no_channels"},
    "data_gradient": {"flipped"},
    "pooling": {"lanes"},
}


class Case(NamedTuple):
    compute: Callable[[], np.ndarray]
    verify: Callable[[np.ndarray], None]


def against_reference(op, args, options):
    return Case(
        lambda: op(*args, **options), lambda got: assert_right(got, op.__name__, args, options)
    )


def with_epilogues(op, args, options):
    """The plain result is held to the reference, and the fused ones to float64 functions of it."""

    def verify(plain):
        assert_right(plain, op.__name__, args, options)
        given, eps = normal(*plain.shape, dtype=plain.dtype, seed=3), np.finfo(plain.dtype).eps
        # Kernels have a way to apply each of these three.
        for threads, activation, residual in [
            (1, "relu6", None),
            (1, "softsign", given),
            (2, "hard_swish", given),
        ]:
            opsmith.set_num_threads(threads)
            got = op(*args, **options, activation=activation, residual=residual)
            sums = plain if residual is None else np.add(plain, residual, dtype="float64")
            want = reference.activation(sums, activation)
            assert (abs(got - want) <= tolerance.SUM * eps * (1 + abs(want))).all(), activation

    return Case(lambda: op(*args, **options), verify)


def assert_sums(got, want, terms):
    assert_close(got, want, atol=tolerance.SUM * np.finfo(got.dtype).eps * terms)


def layer_arguments(op, shape, filters, kernel, last=False, dtype="float32", **options):
    x, weight, bias = operands(op, shape, filters, kernel, options.get("num_group", 1), dtype)
    if last:
        x, weight = channels_last(x), channels_last(weight)
        options["layout"] = reference.CHANNELS_LAST[x.ndim - 2]
    return [x, weight, bias], options


def layer(op):
    def make(has_bias=True, **geometry):
        args, options = layer_arguments(op, **geometry)
        return with_epilogues(op, args if has_bias else args[:2], options)

    return make


def data_gradient(**geometry):
    (x, weight, _), options = layer_arguments(npx.convolution, **geometry)
    grad = normal(*npx.convolution(x, weight, **options).shape, dtype=x.dtype, seed=9)
    spans = np.multiply(options["dilate"], np.subtract(geometry["kernel"], 1)) + 1
    adj = (np.add(geometry["shape"][2:], np.multiply(options["pad"], 2)) - spans) % options[
        "stride"
    ]
    want = reference.deconvolution(grad, weight, adj=adj, **options)
    terms = reference.deconvolution(abs(grad), abs(weight), adj=adj, **options)

    def verify(got):
        is_flipped = last_method("data_gradient") == "flipped"
        allowed = tolerance.of_last_convolution(terms) if is_flipped else tolerance.SUM * terms
        assert_close(got, want, atol=allowed * np.finfo(got.dtype).eps)

    return Case(lambda: pull_back(npx.convolution, [x, weight], options, grad)[1][0], verify)


def weight_gradient(last=False, **geometry):
    (x, weight, _), options = layer_arguments(npx.convolution, **geometry)
    grad = normal(*npx.convolution(x, weight, **options).shape, dtype=x.dtype, seed=9)

    def correlate(x, grad):
        """Convolve each group with the batch for its channels, and the gradient for its weight."""
        swapped = {"stride": options["dilate"], "dilate": options["stride"], "pad": options["pad"]}
        groups = (np.split(array.swapaxes(0, 1), options["num_group"]) for array in (x, grad))
        sums = [reference.convolution(*pair, **swapped) for pair in zip(*groups, strict=True)]
        whole = np.concatenate(sums, 1).swapaxes(0, 1)[..., *map(slice, weight.shape[2:])]
        return channels_last(whole) if last else whole

    args, given_options = layer_arguments(npx.convolution, last=last, **geometry)
    given_grad = channels_last(grad) if last else grad
    return Case(
        lambda: pull_back(npx.convolution, args[:2], given_options, given_grad)[1][1],
        lambda got: assert_sums(got, correlate(x, grad), correlate(abs(x), abs(grad))),
    )


def product(rows, depth, columns, batch=None, flips=(False, False), dtype="float32"):
    """A dense layer, or with a `batch`, batch_dot."""
    if batch is None:
        shapes = [(rows, depth), (columns, depth), (columns,)]
        args = [normal(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
        args[:2] = (m.copy("F" if flip else "C") for m, flip in zip(args[:2], flips, strict=True))
        return with_epilogues(npx.fully_connected, args, {})
    a, b = (
        normal(batch, rows, depth, dtype=dtype),
        normal(batch, depth, columns, dtype=dtype, seed=1),
    )
    stored = [m.mT.copy() if flip else m for m, flip in zip((a, b), flips, strict=True)]
    return Case(
        lambda: npx.batch_dot(*stored, *flips),
        lambda got: assert_sums(got, a.astype(float) @ b, abs(a) @ abs(b)),
    )


def prepared_product(rows, depth, columns, stored="float32"):
    x, bias = normal(rows, depth), normal(columns, seed=2)
    weight = opsmith.prepare(normal(columns, depth, seed=1), stored)
    return Case(
        lambda: npx.fully_connected(x, weight, bias),
        lambda got: assert_right(got, "fully_connected", [x, np.asarray(weight), bias], {}),
    )


def pooling_arguments(shape, last=False, dtype="float32", **options):
    x = normal(*shape, dtype=dtype)
    if last:
        return [channels_last(x)], options | {"layout": reference.CHANNELS_LAST[x.ndim - 2]}
    return [x], options


def pooling(**geometry):
    (x,), options = pooling_arguments(**geometry)
    with_nan = planted(x, tuple(size // 2 for size in x.shape), np.nan)
    return against_reference(npx.pooling, [with_nan if x.size % 2 else x], options)


def pooling_gradient(**geometry):
    args, options = pooling_arguments(**geometry)
    return Case(
        lambda: pull_back(npx.pooling, args, options)[1][0],
        lambda _: check_by_differences(npx.pooling, args, options),
    )


def attention(tokens, heads=(2, 2), widths=(32, 20), causal=False, dtype="float32"):
    """`heads` are the key heads, and the query heads of each."""
    query = normal(heads[0] * heads[1], tokens[0], widths[0], dtype=dtype)
    key, value = (normal(heads[0], tokens[1], n, dtype=dtype, seed=i) for i, n in enumerate(widths))
    return against_reference(npx.attention, [query, key, value], {"causal": causal})


def softmax(shape, op=npx.softmax, dtype="float32"):
    args, options = [normal(*shape, dtype=dtype)], {"axis": 1}

    def verify(got):
        assert_right(got, op.__name__, args, options)
        check_by_differences(op, args, options)

    return Case(lambda: op(*args, **options), verify)


def sort(shape, share=1.0, family=FAMILIES[0], ascends=True, dtype="float32", values=False):
    """The first `share` of each row along axis 1."""
    x, k = family(np.random.default_rng(0), shape, dtype), max(1, int(share * shape[1]))
    order = stable_order(x, 1, ascends)[:, :k]
    return Case(
        lambda: npx.topk(x, 1, k, "value" if values else "indices", ascends),
        lambda got: assert_same_bits(got, np.take_along_axis(x, order, 1) if values else order),
    )


def binary_product(queries, codes, width, searches=False):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(0, 256, (count, width), np.uint8) for count in (queries, codes))
    distances = np.unpackbits(a[:, None] ^ b, axis=-1).sum(-1, np.int32)
    if not searches:
        return Case(lambda: binary.hamming(a, b), lambda got: assert_same(got, distances))
    k = (codes + 2) // 3
    return Case(
        lambda: binary.search(a, b, k)[1],
        lambda got: assert_same(got, stable_order(distances)[:, :k]),
    )


@st.composite
def layers(draw, op, **more):
    geometry = draw(geometries(op))
    if op is npx.convolution and len(geometry["kernel"]) > 1 and draw(st.booleans()):
        # Chance alone would seldom give Winograd's geometry.
        for name, value in {"kernel": 3, "stride": 1, "dilate": 1}.items():
            geometry[name] = (*geometry[name][:-2], value, value)
        geometry["shape"] = (*geometry["shape"][:-2], *(n + 2 for n in geometry["shape"][-2:]))
    return geometry | draw(st.fixed_dictionaries({"last": st.booleans(), "dtype": DTYPES, **more}))


@st.composite
def poolings(draw):
    rank = draw(st.integers(1, 3))

    def per_axis(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    kernel, stride = per_axis(1, {1: 40, 2: 6, 3: 3}[rank]), per_axis(1, 5)
    pad = per_axis(0, draw(st.sampled_from([0, 2])))
    sizes = np.add(kernel, per_axis(0, {1: 600, 2: 40, 3: 9}[rank])).tolist()
    return {
        "shape": (draw(st.integers(1, 2)), draw(st.integers(1, 35)), *sizes),
        "kernel": kernel,
        "stride": stride,
        "pad": pad,
        "pool_type": draw(st.sampled_from(["max", "avg", "sum", "lp"])),
        "p_value": 2,
        "count_include_pad": draw(st.booleans()),
        "pooling_convention": draw(st.sampled_from(["valid", "full"])),
        "last": draw(st.booleans()),
        "dtype": draw(DTYPES),
    }


def sizes(*most):
    return st.tuples(*(st.integers(1, high) for high in most))


def geometry(shape, filters, kernel, **options):
    defaults = {"stride": 1, "dilate": 1, "pad": 0, "num_group": 1}
    return {"shape": shape, "filters": filters, "kernel": kernel} | defaults | options


# These reach every method whatever Hypothesis draws, with several blocks and on several threads.
LAYERS = [
    geometry(shape, filters, kernel, last=last, **options)
    for last in (False, True)
    for shape, filters, kernel, options in [
        ((2, 0, 4, 5), 19, (2, 2), {}),
        ((2, 3, 2, 2), 5, (2, 2), {}),
        ((2, 1, 40, 41), 1, (3, 3), {"pad": 1}),
        ((2, 2, 40, 41), 2, (3, 3), {"pad": 1}),
        ((1, 37, 19, 21), 37, (3, 3), {"pad": 1, "num_group": 37}),
        ((1, 9, 70, 9), 9, (2, 2), {"dilate": (65, 1), "num_group": 9}),
        ((1, 6, 19, 21), 3, (2, 3), {"stride": 2, "num_group": 3}),
        ((1, 2, 3, 20, 30), 2, (2, 3, 3), {"stride": 2, "pad": 1}),
        ((1, 70, 9, 11), 67, (3, 3), {"pad": 1}),
        ((1, 5, 9, 11), 128, (2, 1), {"pad": 1}),
        ((2, 70, 47, 49), 7, (1, 1), {}),
        ((2, 5, 19, 22), 37, (2, 2), {"stride": 2}),
        ((3, 38, 150), 14, (5,), {"stride": 4, "pad": 3, "num_group": 2}),
        ((1, 3, 9000), 2, (7,), {"stride": 3, "dilate": 2, "pad": 9}),
        ((2, 5, 23, 61), 5, (2, 7), {"stride": (6, 5), "pad": (0, 2)}),
        ((2, 300, 5, 7), 1, (3, 3), {"stride": 2, "pad": 1}),
        ((2, 33, 9, 37), 22, (3, 3), {"stride": 2, "pad": 1, "num_group": 11}),
    ]
]
BATCHES = [
    geometry((1100, 70, 5), 70, (3,), pad=1, num_group=70),
    geometry((37, 6, 5, 4), 9, (3, 2), stride=2, pad=1, num_group=3),
]
POOLINGS = [
    {"shape": shape, "last": last, **options}
    for last in (False, True)
    for shape, options in [
        ((2, 19, 50, 61), {"kernel": 3, "stride": 2, "pad": 1}),
        ((2, 150, 11, 40), {"kernel": 5, "pad": 2, "pool_type": "avg", "count_include_pad": False}),
        ((1, 17, 5, 7, 33), {"kernel": (2, 3, 5), "pad": (0, 1, 2)}),
        ((1, 3, 30, 61), {"kernel": 2, "stride": 3, "pool_type": "avg"}),
        ((2, 9, 900), {"kernel": 4, "stride": 3, "pool_type": "avg"}),
        ((2, 33, 7, 7), {"global_pool": True, "pool_type": "avg"}),
    ]
]
PRODUCTS = [
    {"rows": rows, "depth": depth, "columns": columns, "batch": batch}
    for rows, depth, columns in [(1, 1, 1), (3, 700, 130), (70, 600, 67), (2, 3, 2100), (3, 0, 2)]
    for batch in (None, 2)[: 2 if depth else 1]
] + [{"rows": 40, "depth": 70, "columns": 1, "batch": 1}]
PRODUCTS += [{"rows": 7, "depth": 8, "columns": 8, "batch": 1, "flips": (True, False)}]
PRODUCTS += [
    {"rows": rows, "depth": 70, "columns": columns, "flips": (True, True)}
    for rows, columns in [(3, 131), (131, 3), (131, 1)]
] + [{"rows": 333, "depth": 3, "columns": 5}]

# For each choice: what makes a case, from arguments that are drawn and from those that are listed.
CASES = {
    "convolution": (
        layer(npx.convolution),
        layers(npx.convolution, has_bias=st.booleans()),
        LAYERS,
    ),
    "deconvolution": (
        layer(npx.deconvolution),
        layers(npx.deconvolution, has_bias=st.booleans()),
        LAYERS,
    ),
    "data_gradient": (data_gradient, layers(npx.convolution), LAYERS[1:9]),
    "weight_gradient": (weight_gradient, layers(npx.convolution), LAYERS[1:9] + BATCHES),
    "pooling": (pooling, poolings(), POOLINGS),
    "pooling_gradient": (pooling_gradient, poolings(), POOLINGS),
    "product": (
        product,
        st.fixed_dictionaries(
            {
                "rows": st.integers(1, 80),
                "depth": st.integers(1, 600),
                "columns": st.integers(1, 150),
                "batch": st.none() | st.integers(1, 3),
                "flips": st.tuples(st.booleans(), st.booleans()),
                "dtype": DTYPES,
            }
        ),
        PRODUCTS,
    ),
    "prepared_product": (
        prepared_product,
        st.fixed_dictionaries(
            {
                "rows": st.integers(1, 4) | st.integers(1, 130),
                "depth": st.integers(1, 700),
                "columns": st.integers(1, 200),
                "stored": st.sampled_from(["float32", "float16", "bfloat16"]),
            }
        ),
        [
            {"rows": rows, "depth": 601, "columns": columns}
            for rows, columns in [(1, 1), (3, 330), (70, 131)]
        ],
    ),
    "softmax": (
        softmax,
        st.fixed_dictionaries(
            {
                "shape": sizes(20, 150, 70),
                "op": st.sampled_from([npx.softmax, npx.log_softmax]),
                "dtype": DTYPES,
            }
        ),
        [{"shape": shape} for shape in [(1, 1, 2), (300, 5, 3), (3, 200, 2), (99, 40, 1)]],
    ),
    "attention": (
        attention,
        st.fixed_dictionaries(
            {
                "tokens": sizes(20, 200),
                "heads": sizes(2, 3),
                "widths": sizes(40, 40),
                "causal": st.booleans(),
                "dtype": DTYPES,
            }
        ),
        [{"tokens": tokens} for tokens in [(1, 1), (1, 300), (8, 70), (70, 70)]],
    ),
    "sort": (
        sort,
        st.fixed_dictionaries(
            {
                "shape": sizes(20, 400, 3),
                "share": st.sampled_from([0, 0.1, 0.5, 1]),
                "family": st.sampled_from(FAMILIES),
                "ascends": st.booleans(),
                "dtype": st.sampled_from(["int8", "float16", "float32", "uint64", "float64"]),
                "values": st.booleans(),
            }
        ),
        [{"shape": shape} for shape in [(1, 1), (40, 9), (3, 4096), (1, 50_000)]]
        + [
            {"shape": (3, count), "dtype": dtype, "values": True}
            for count in (16, 17, 500)
            for dtype in ("float32", "uint64")
        ],
    ),
    "binary_product": (
        binary_product,
        st.fixed_dictionaries(
            {
                "queries": st.integers(1, 20),
                "codes": st.integers(1, 150),
                "width": st.integers(1, 70),
                "searches": st.booleans(),
            }
        ),
        [{"queries": rows, "codes": 5 * rows, "width": 33} for rows in (1, 70)],
    ),
}


def force_each(choice, case):
    """Check every method that can compute the case. Return those, and the one that is chosen."""
    unforced = case.compute()
    chosen, able = last_method(choice), []
    for method in METHODS[choice]:
        with forcing(choice, method):
            opsmith.set_num_threads(1)
            try:
                got = case.compute()
            except ValueError as error:
                if f"forced method '{method}' cannot compute" not in str(error):
                    raise
                continue
            assert last_method(choice) == method
            case.verify(got)
            opsmith.set_num_threads(2)
            assert_same_bits(case.compute(), got)
        able.append(method)
        if method == chosen:
            assert_same_bits(got, unforced)
    assert chosen in able
    return able, chosen


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("choice", METHODS)
def test_every_method(choice):
    make, drawn, listed = CASES[choice]
    ran, passed_over = set(), set()
    for arguments in listed:
        able, chosen = force_each(choice, make(**arguments))
        ran |= set(able)
        passed_over |= set(able) - {chosen}
    assert ran == set(METHODS[choice])
    assert ran - passed_over <= NEVER_PASSED_OVER.get(choice, set())

    @settings(max_examples=30)
    @given(drawn)
    def check_drawn(arguments):
        force_each(choice, make(**arguments))

    check_drawn()
