"""PackedBits and the separate stages."""

import copy
import pickle

import numpy as np
import pytest
from helpers import LENGTHS, assert_same, refuses
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from layouts import LAYOUTS
from signs import SIGNED_DTYPES, codes, numbers, product, signs

from opsmith import binary
from opsmith.binary import PackedBits


def check_packing(x, axis):
    bits = binary.pack(x, axis)
    assert bits.shape == x.shape
    assert_same(bits.to_bytes(), np.packbits(signs(x) > 0, axis))
    assert_same(binary.unpack(bits), signs(x))
    assert_same(binary.binarize(x), signs(x) > 0)
    assert_same(binary.popcount(bits), (signs(x) > 0).sum(axis, np.int32))
    assert_same(binary.popcount(bits, signed=True), signs(x).sum(axis, np.int32))
    again = PackedBits.from_bytes(bits.to_bytes(), x.shape[axis], axis=axis)
    assert_same(binary.unpack(again), signs(x))


@pytest.mark.usefixtures("every_popcount")
@pytest.mark.parametrize("dtype", SIGNED_DTYPES)
def test_packing(dtype):
    for length in [0, *LENGTHS, 1000]:
        for axis in (0, 1, -1):
            check_packing(numbers(3, length, 5, dtype=dtype), axis)
        check_packing(numbers(9, length, dtype=dtype), 1)
        check_packing(numbers(9, length, dtype=dtype), 0)
    check_packing(numbers(7, 40_003, dtype=dtype), -1)


@pytest.mark.usefixtures("every_popcount")
@pytest.mark.parametrize("dtype", SIGNED_DTYPES)
def test_binarize_reads_rows_that_lie_apart(dtype):
    x = numbers(3, 700, 150, dtype=dtype)
    rows = [x[..., :64], x[..., 1:132], x[0, ::-1], x[:, :5, :70], x[..., :63], x[..., ::2]]
    for view in [*rows, np.broadcast_to(x[0, 0], (9, 150))]:
        assert_same(binary.binarize(view), signs(view) > 0)


@settings(max_examples=200)
@given(
    st.data(), hnp.arrays(st.sampled_from(SIGNED_DTYPES), hnp.array_shapes(min_side=0, max_side=20))
)
def test_packing_anything(data, x):
    check_packing(x, data.draw(st.integers(-x.ndim, x.ndim - 1)))


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_any_layout(layout):
    check_packing(layout(numbers(4, 70)), 1)
    stored = codes(4, 9)
    assert_same(PackedBits.from_bytes(layout(stored)).to_bytes(), stored)


def test_known_bytes():
    assert binary.pack([0.0, -0.0, np.nan]).to_bytes().tolist() == [0b1100_0000]
    assert binary.pack([True, False, False]).to_bytes().tolist() == [128]
    assert binary.popcount(PackedBits.from_bytes(np.uint8([0xFF]))) == 8


def test_junk_in_the_unused_bits_does_not_count():
    stored = np.full((1, 9), 0xFF, np.uint8)
    bits, ones = PackedBits.from_bytes(stored, 70), binary.pack(np.ones((1, 70)))
    assert binary.dense(bits, ones) == 70
    assert binary.hamming(bits, ones) == 0
    assert binary.popcount(binary.xnor(bits, ones)) == 70
    assert bits.to_bytes()[0, -1] == 0b1111_1100
    assert stored[0, -1] == 0xFF


def test_bits_share_no_memory_with_their_bytes():
    stored = np.zeros((2, 3), np.uint8)
    bits = PackedBits.from_bytes(stored)
    stored[:] = bits.to_bytes()[:] = 0xFF
    assert not binary.popcount(bits).any()


@pytest.mark.parametrize(
    ("mode", "nbits", "stays"),
    [("r", 16, True), ("r+", 16, True), ("r", 13, True), ("r", 12, False), ("r+", 13, False)],
)
def test_a_mapped_file_is_copied_only_to_keep_junk_out(tmp_path, mode, nbits, stays):
    np.save(tmp_path / "codes.npy", np.uint8([[1, 0], [255, 0b1111_1000]]))
    mapped = np.load(tmp_path / "codes.npy", mode)
    bits = PackedBits.from_bytes(mapped, nbits)
    assert np.shares_memory(bits._bytes, mapped) == stays
    assert binary.popcount(bits).tolist() == [1, min(nbits, 13)]
    in_memory = mapped.copy()
    assert not np.shares_memory(PackedBits.from_bytes(in_memory, nbits)._bytes, in_memory)


def test_equality_is_by_value():
    x = np.ones((8, 7))
    bits = binary.pack(x)
    assert bits == binary.pack(x > 0)
    assert bits[0] in bits
    for other in (binary.pack(-x), binary.pack(x, 0), bits[:1], None):
        assert bits != other
    assert binary.pack([1, -1]) != binary.pack([1])


@pytest.mark.parametrize("length", LENGTHS)
def test_the_stages_make_a_dense_layer(length):
    x, weight = numbers(length), numbers(5, length)
    for a, b in [(x, weight), (weight, x)]:
        agree = binary.xnor(binary.pack(binary.binarize(a)), binary.pack(b))
        assert_same(binary.unpack(agree), signs(x) * signs(weight))
        assert_same(binary.popcount(agree, signed=True), product(x, weight))


def test_xnor_broadcasts_around_any_axis():
    a, b = numbers(3, 10, 1), numbers(10, 4)
    agree = binary.xnor(binary.pack(a, 1), binary.pack(b, 0))
    assert_same(binary.unpack(agree), signs(a) * signs(b))


@pytest.mark.parametrize(
    "rows",
    [2, -1, np.int8(1), np.s_[1:4], np.s_[::-2], np.s_[:0], [4, 0, 0], [], np.arange(5) > 2],
    ids=str,
)
@pytest.mark.parametrize("axis", [1, 2])
def test_rows(rows, axis):
    x = numbers(5, 11, 13)
    bits = binary.pack(x, axis)
    assert len(bits) == 5
    assert_same(binary.unpack(bits[rows]), signs(x)[rows])


@pytest.mark.parametrize("rows", [5, np.s_[:, :8], None, ..., 1.0, True, [[0]], "0"], ids=str)
def test_only_rows_can_be_selected(rows):
    with pytest.raises(IndexError):
        binary.pack(numbers(5, 16))[rows]


def test_misuse_of_packed_bits():
    with pytest.raises(TypeError, match="packed one"):
        binary.pack(numbers(16))[:8]
    with pytest.raises(TypeError, match="unpack"):
        np.asarray(binary.pack(numbers(2, 16)))
    with pytest.raises(TypeError, match="from_bytes"):
        PackedBits(codes(2, 2))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda bits: pickle.loads(pickle.dumps(bits))])
def test_pickles(clone):
    x = numbers(3, 11, 2)
    assert_same(binary.unpack(clone(binary.pack(x, 1))), signs(x))


def test_a_stored_pickle_opens():
    stored = b"copsmith.binary._bits\n_restore\n(cnumpy\narray\n((lI160\naVuint8\ntRI3\nI0\ntR."
    assert binary.unpack(pickle.loads(stored)).tolist() == [1, -1, 1]


def test_out():
    x = numbers(4, 9)
    bits = binary.pack(x)
    for op, operand in [(binary.binarize, x), (binary.unpack, bits), (binary.popcount, bits)]:
        want = op(operand)
        out = np.zeros_like(want)[::-1]
        assert op(operand, out=out) is out
        assert_same(out, want)
        refuses(ValueError, "out", op, operand, out=out[1:])
        refuses(TypeError, "out", op, operand, out=out.astype(float))


@pytest.mark.parametrize("op", [binary.pack, binary.binarize])
@pytest.mark.parametrize("dtype", ["uint8", "uint64", "complex64", "U1"])
def test_values_without_a_sign_are_refused(op, dtype):
    refuses(TypeError, "x", op, np.ones(8, dtype))


def test_bad_arguments():
    bits = binary.pack(numbers(2, 9))
    refuses(np.exceptions.AxisError, "axis", binary.pack, numbers(2, 9), 2)
    refuses(np.exceptions.AxisError, "axis", binary.pack, 1.0)
    refuses(TypeError, "masked", binary.pack, np.ma.zeros(3))
    refuses(TypeError, "bits", binary.unpack, codes(2, 2))
    refuses(TypeError, "bits", binary.popcount, codes(2, 2))
    refuses(TypeError, "b", binary.xnor, bits, numbers(9))
    refuses(ValueError, "10", binary.xnor, bits, binary.pack(numbers(10)))
    refuses(ValueError, "broadcast", binary.xnor, bits, binary.pack(numbers(3, 9)))
    refuses(ValueError, "axis", binary.xnor, bits, binary.pack(numbers(9, 2), 0))
    refuses(TypeError, "uint8", PackedBits.from_bytes, np.int8([1]))
    refuses(TypeError, "nbits", PackedBits.from_bytes, codes(2), 9.0)
    refuses(np.exceptions.AxisError, "axis", PackedBits.from_bytes, np.uint8(1))
    for nbits in (-1, 8, 17):
        refuses(ValueError, "nbits", PackedBits.from_bytes, codes(2), nbits)
