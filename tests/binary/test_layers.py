"""dense and convolution, against float arithmetic on the signs."""

import numpy as np
import pytest
import reference
from helpers import LENGTHS, assert_same, normal, refuses
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import LAYOUTS
from signs import SIGNED_DTYPES, numbers, product, signs

from opsmith import binary


def check_dense(x, weight):
    want = product(x, weight)
    assert_same(binary.dense(x, weight), want)
    assert_same(binary.dense(binary.pack(x), binary.pack(weight)), want)


def check_convolution(x, weight, **options):
    want = reference.convolution(signs(x).astype(float), signs(weight).astype(float), **options)
    want = want.astype(np.int32)
    assert_same(binary.convolution(x, weight, **options), want)
    assert_same(binary.convolution(binary.pack(x, 1), binary.pack(weight, 1), **options), want)


@pytest.mark.usefixtures("every_popcount")
@pytest.mark.parametrize(
    ("rows", "outputs"), [(1, 1), (3, 258), (4, 12), (5, 33), (259, 131), (300, 3)]
)
def test_dense_at_every_length(rows, outputs):
    for inputs in [0, *LENGTHS, 252, 253, 256, 257, 520, 640]:
        check_dense(numbers(rows, inputs), numbers(outputs, inputs, seed=1))


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("inputs", [*range(312, 372, 4), 2016 * 4 + 4])
def test_every_pair_of_nibbles_repeated(inputs):
    """Whatever a table holds for a pair, this sums as much of it as can be."""
    nibbles = np.unpackbits(np.arange(16, dtype=np.uint8)[:, None], axis=1)[:, 4:]
    x = np.tile(nibbles.astype(bool), inputs // 4)
    check_dense(x, x.repeat(2, 0))


@pytest.mark.usefixtures("every_popcount")
@pytest.mark.parametrize("inputs", [7936, 8064, 8065, 8200, 32_760, 32_761, 70_001])
@pytest.mark.parametrize("rows", [1, 5, 17])
def test_long_rows_overflow_no_counter(inputs, rows):
    x, weight = numbers(rows, inputs, dtype="bool"), numbers(13, inputs, dtype="bool")
    weight[0], weight[-1] = ~x[0], ~x[-1]
    check_dense(x, weight)
    check_convolution(x.reshape(1, -1, rows), weight[:, :, None], pad=1)
    assert binary.convolution(x[:1, :, None], ~x[:1, :, None]) == -inputs


@pytest.mark.usefixtures("every_popcount")
@pytest.mark.parametrize("length", [70, 256, 333])
def test_every_position_counts_once(length):
    flips, ones = ~np.eye(length, dtype=bool), np.ones((16, length))
    for x, weight in [(flips, ones), (ones, flips), (ones[0], flips)]:
        assert (binary.dense(x, weight) == length - 2).all()


def test_dense_shapes():
    for shape in [(9,), (2, 3, 9), (0, 9)]:
        check_dense(numbers(*shape), numbers(4, 9))
    check_dense(numbers(2, 9), numbers(0, 9))


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize(
    ("x", "weight", "options"),
    [
        ((2, 70, 19, 23), (35, 70, 3, 3), {"pad": 1}),
        ((1, 16, 9, 150), (300, 16, 3, 3), {"stride": 2, "pad": (0, 2)}),
        ((3, 15, 700), (6, 5, 4), {"num_group": 3, "stride": 3, "dilate": 2, "pad": 9}),
        ((1, 9, 20, 20), (9, 1, 3, 3), {"num_group": 9, "pad": 1}),
        (
            (1, 6, 5, 6, 7),
            (3, 6, 2, 3, 2),
            {"stride": (1, 2, 1), "pad": (1, 0, 2), "dilate": (2, 1, 3)},
        ),
        ((2, 33, 17, 17), (5, 33, 1, 1), {}),
        ((2, 8, 4, 4), (5, 8, 4, 4), {}),
        ((1, 1000, 4, 5), (3, 1000, 3, 3), {"pad": 1}),
        ((0, 3, 5), (2, 3, 2), {}),
        ((2, 0, 5), (2, 0, 2), {}),
        ((1, 3, 0), (2, 3, 2), {"pad": 2}),
    ],
    ids=str,
)
def test_convolution(x, weight, options):
    check_convolution(numbers(*x), numbers(*weight), **options)


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("dtype", SIGNED_DTYPES)
def test_every_dtype(dtype):
    check_convolution(numbers(1, 7, 11, 13, dtype=dtype), numbers(2, 7, 2, 2, dtype=dtype))
    check_dense(numbers(5, 200, dtype=dtype), numbers(20, 200, dtype="float64"))


@settings(max_examples=150)
@given(st.data(), st.integers(1, 3), st.integers(1, 3), st.integers(1, 20), st.integers(1, 5))
def test_any_convolution(data, rank, groups, channels, filters):
    def per_axis(low, high):
        return tuple(data.draw(st.integers(low, high)) for _ in range(rank))

    kernel, dilate = per_axis(1, 3), per_axis(1, 2)
    sizes = np.multiply(kernel, dilate) + per_axis(0, 40 // rank**2)
    x, weight = numbers(2, groups * channels, *sizes), numbers(groups * filters, channels, *kernel)
    check_convolution(
        x, weight, stride=per_axis(1, 3), pad=per_axis(0, 3), dilate=dilate, num_group=groups
    )


def test_agrees_with_pytorch(torch):
    x, weight = normal(2, 40, 9, 10), normal(6, 20, 3, 2)
    floats = (torch.from_numpy(signs(array)).float() for array in (x, weight))
    want = torch.conv2d(*floats, None, (2, 1), (1, 2), 1, 2).int().numpy()
    assert_same(binary.convolution(x, weight, stride=(2, 1), pad=(1, 2), num_group=2), want)


def test_padding_is_neither_sign():
    assert binary.convolution(np.ones((1, 1, 3)), np.ones((1, 1, 3)), pad=1).tolist() == [
        [[2, 3, 2]]
    ]


LAYERS = [
    (binary.dense, numbers(1, 70), numbers(300, 70)),
    (binary.dense, numbers(9, 70), numbers(300, 70)),
    (binary.convolution, numbers(2, 10, 19), numbers(300, 5, 2)),
]


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize(("op", "x", "weight"), LAYERS)
def test_scale_and_bias(op, x, weight):
    options = {"num_group": 2} if op is binary.convolution else {}
    exact = op(x, weight, **options).astype(np.float32)
    along = (300, 1) if op is binary.convolution else (300,)
    for scale in (None, 0.3, normal(300, dtype="float64")):
        for bias in (None, 2, normal(300, seed=1)):
            if scale is None and bias is None:
                continue
            want = exact * np.resize(np.float32(1 if scale is None else scale), along)
            want += np.resize(np.float32(0 if bias is None else bias), along)
            assert_same(op(x, binary.pack(weight, 1), scale=scale, bias=bias, **options), want)
    refuses(ValueError, "scale", op, x, weight, scale=[1, 2], **options)
    refuses(TypeError, "bias", op, x, weight, bias=1j, **options)


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_any_layout(layout):
    check_dense(layout(numbers(5, 70)), layout(numbers(20, 70)))
    check_convolution(layout(numbers(2, 9, 6)), layout(numbers(3, 9, 2)))


def test_slices_of_packed_operands():
    x, weight = numbers(10, 70), numbers(30, 70)
    got = binary.dense(binary.pack(x)[::2], binary.pack(weight)[::-1])
    assert_same(got, product(x[::2], weight[::-1]))


def test_out_may_be_an_input():
    x, weight = numbers(40, 40, dtype="int32"), numbers(40, 40)
    want = product(x, weight)
    assert binary.dense(x, weight, out=x) is x
    assert_same(x, want)


def test_bad_arguments():
    x, image, kernel = numbers(2, 9), numbers(1, 4, 5, 5), numbers(6, 4, 3, 3)
    refuses(ValueError, "weight", binary.dense, x, binary.pack(numbers(3, 10)))
    refuses(ValueError, "weight", binary.dense, x, numbers(9))
    refuses(ValueError, "weight", binary.dense, x, numbers(3, 9, 9))
    refuses(ValueError, "axis", binary.dense, x, binary.pack(numbers(9, 9), 0))
    refuses(ValueError, "x", binary.dense, 1.0, x)
    refuses(TypeError, "from_bytes", binary.dense, x, np.ones((3, 9), np.uint8))
    refuses(TypeError, "x", binary.dense, None, x)
    refuses(ValueError, "axis", binary.convolution, image, binary.pack(kernel))
    refuses(ValueError, "channels", binary.convolution, image, kernel[:, :3])
    refuses(ValueError, "weight", binary.convolution, image, kernel[0])
    refuses(ValueError, "x", binary.convolution, x, kernel)
    refuses(ValueError, "spans", binary.convolution, image, kernel, dilate=3)
    refuses(ValueError, "num_group", binary.convolution, image, kernel, num_group=4)
    refuses(ValueError, "num_group", binary.convolution, image, kernel, num_group=0)
    refuses(ValueError, "stride", binary.convolution, image, kernel, stride=0)
    refuses(ValueError, "pad", binary.convolution, image, kernel, pad=-1)
    refuses(ValueError, "large", binary.convolution, image, kernel, pad=2**50)
