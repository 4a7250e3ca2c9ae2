"""What MXNet programs call around the operators."""

import numpy as np
import pytest
from helpers import assert_same, refuses

import opsmith
from opsmith import npx

ONES = np.ones(200)


def draws(module=npx):
    masks = [module.dropout(ONES, training=True), module.dropout(ONES, mode="always")]
    return np.stack([*masks, np.random.uniform(size=200)])  # noqa: NPY002


def test_numpy_semantics_are_always_on():
    for switch in (npx.set_np, npx.reset_np):
        switch()
        assert npx.is_np_array() is npx.is_np_shape() is npx.is_np_default_dtype() is True


@pytest.mark.parametrize("decorated", [draws, dict])
def test_use_np_changes_nothing(decorated):
    assert npx.use_np(decorated) is decorated


def test_a_program_that_looks_for_a_gpu_settles_for_the_cpu():
    device = npx.gpu(0) if npx.num_gpus() else npx.cpu()
    assert device == npx.current_device() == np.ones(2, device=device).device
    refuses(RuntimeError, "CPU", npx.gpu, 0)


@pytest.mark.parametrize("seed", [0, -1, np.int64(7), 2**40])
def test_a_seed_repeats_dropout_and_numpy(seed):
    npx.random.seed(seed)
    first, second = draws(), draws()
    assert (first != second).any(axis=1).all()
    assert (first[0] != first[1]).any()
    npx.seed(seed, ctx=npx.cpu())
    assert_same(draws(), first)
    opsmith.autograd.npx.random.seed(seed)
    assert_same(draws(opsmith.autograd.npx), first)
    npx.seed(seed + 1)
    assert (draws() != first).any(axis=1).all()


def test_other_dropouts_leave_the_global_generator_alone():
    npx.seed(3)
    npx.dropout(ONES)
    npx.dropout(ONES, rng=1, training=True)
    assert np.random.rand() == np.random.RandomState(3).rand()  # noqa: NPY002


def test_the_gradient_has_the_mask_that_was_drawn():
    result, pullback = opsmith.vjp(npx.dropout, ONES, training=True)
    assert_same(pullback(ONES)[0], result)


def test_bad_seeds():
    refuses(TypeError, "seed", npx.seed, 0.5)
    refuses(ValueError, "device", npx.seed, 0, "cuda")
