"""rope and its gradient."""

import tracemalloc

import numpy as np
import pytest
from helpers import assert_close, assert_same, check, normal, planted, refuses
from numpy import inf, nan

import opsmith
from opsmith import npx, vjp

every_pairing = pytest.mark.parametrize("interleaved", [False, True])


@every_pairing
@pytest.mark.usefixtures("every_isa")
class TestValues:
    def test_every_width(self, dtype, interleaved):
        for width in [*range(2, 38, 2), 64, 130, 258, 1030]:
            x = normal(2, 19, width, dtype=dtype)
            check(npx.rope, x, positions=np.arange(-3, 16), interleaved=interleaved)

    @pytest.mark.parametrize("base", [0.5, 1, 1e4, 1e6])
    def test_late_positions(self, dtype, interleaved, base):
        positions = np.random.default_rng(0).integers(100_000, 1_000_000, 40)
        x = normal(40, 128, dtype=dtype)
        check(npx.rope, x, positions=positions, base=base, interleaved=interleaved)

    def test_special_values_stay_in_their_pair_or_row(self, dtype, interleaved):
        x, positions = normal(2, 4, 38, dtype=dtype), np.arange(4.0)
        for value in (nan, inf, -inf):
            spoilt = planted(x, np.s_[1, :, -1], value)
            check(npx.rope, spoilt, positions=positions, interleaved=interleaved)
            check(npx.rope, x, positions=planted(positions, 2, value), interleaved=interleaved)

    def test_a_row_is_the_same_alone_in_place_and_at_any_thread_count(self, dtype, interleaved):
        x, positions = normal(7, 150, 70, dtype=dtype), np.arange(150)
        want = npx.rope(x, positions, interleaved=interleaved)
        assert_same(npx.rope(x[3, 99:100], [99], interleaved=interleaved), want[3, 99:100])
        for threads in (1, 2, 3):
            opsmith.set_num_threads(threads)
            y = x.copy()
            assert_same(npx.rope(y, positions, interleaved=interleaved, out=y), want)


@every_pairing
def test_against_complex_numbers_in_pytorch(interleaved, torch):
    x, grad = normal(2, 3, 21, 12, dtype="float64")
    leaf = torch.from_numpy(x).requires_grad_()
    pairs = leaf.unflatten(-1, (6, 2)) if interleaved else leaf.unflatten(-1, (2, 6)).mT
    angles = torch.outer(torch.arange(21.0).double(), 500 ** -(torch.arange(6.0).double() / 6))
    turned = torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * torch.exp(1j * angles))
    want = (turned if interleaved else turned.mT).flatten(-2)
    want.backward(torch.from_numpy(grad))
    y, pullback = vjp(npx.rope, x, np.arange(21), base=500, interleaved=interleaved)
    assert_close(y, want.detach().numpy(), atol=1e-13)
    assert_close(pullback(grad)[0], leaf.grad.numpy(), atol=1e-13)
    assert pullback(grad)[1] is None


@pytest.mark.parametrize(
    "shape", [(), (1,), (19,), (3, 1), (3, 19), (2, 1, 1), (2, 1, 19), (2, 3, 19)], ids=str
)
def test_positions_broadcast(shape):
    positions, x = 50 * normal(*shape, dtype="float64"), normal(2, 3, 19, 6)
    for view in (x, normal(2, 19, 5, 8).swapaxes(1, 2)[::-1, 1:4, :, :6]):
        check(npx.rope, view, positions=positions)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "uint64", "float16", "float64"])
def test_positions_of_any_dtype_leave_that_of_the_result(dtype):
    x = normal(3, 4)
    assert_same(npx.rope(x, np.array([0, 7, 200], dtype)), npx.rope(x, [0, 7, 200]))


@pytest.mark.usefixtures("every_isa")
def test_position_zero_changes_nothing_and_any_other_keeps_lengths(dtype):
    x = normal(4, 64, dtype=dtype)
    assert_same(npx.rope(x, 0), x)
    lengths = np.linalg.norm(npx.rope(x, [2.0**51, -(2.0**53), 2.0**63, 1e300]), axis=1)
    assert_close(lengths, np.linalg.norm(x, axis=1), rtol=4 * np.finfo(dtype).eps)


def test_heads_of_a_joint_projection_are_not_copied():
    heads = normal(64, 15, 64).swapaxes(0, 1)[:12]
    out, positions = np.empty(heads.shape, "float32"), np.arange(64)
    tracemalloc.start()
    npx.rope(heads, positions, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 4
    assert_same(out, npx.rope(heads.copy(), positions))


def test_out_starts_where_a_view_of_it_does():
    x = normal(5, 5, 8)
    want = npx.rope(x.swapaxes(0, 1), range(5))
    assert_same(npx.rope(x.swapaxes(0, 1), range(5), out=x), want)


@pytest.mark.parametrize("shape", [(0, 2, 4), (3, 0, 4), (3, 2, 0)], ids=str)
def test_empty(shape):
    x = normal(*shape)
    assert_same(npx.rope(x, np.arange(shape[1])), x)


def test_bad_arguments():
    x = normal(2, 3, 4)
    for bad in (x[..., :3], x[0, 0], 1.0):
        refuses(ValueError, "data", npx.rope, bad, 0)
    for shape in [(2,), (4,), (3, 3), (1, 2, 3)]:
        refuses(ValueError, "positions", npx.rope, x, np.zeros(shape))
    refuses(ValueError, "positions", npx.rope, x[:, :1], [0, 1, 2])
    refuses(TypeError, "positions", npx.rope, x, None)
    for base in (0, -1, nan, inf):
        refuses(ValueError, "base", npx.rope, x, 0, base=base)
