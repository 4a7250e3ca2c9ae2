"""Checking a gradient against two oracles: finite differences of the reference, and PyTorch."""

import numpy as np
import pytest
import reference
from helpers import assert_close, assert_same, normal

from opsmith import vjp


def first(result):
    return result[0] if isinstance(result, tuple) else result


def pull_back(op, args, options, grad=None, argnums=None):
    """Return the gradient that was fed in, and those that came out. `args` is left alone."""
    result, pullback = vjp(op, *(arg.copy() for arg in args), **options, argnums=argnums)
    if grad is None:
        grad = normal(*first(result).shape, dtype=first(result).dtype, seed=9)
    return grad, pullback(grad)


def check_by_differences(op, args, options):
    """Compare each gradient, along random directions, with the float64 reference's slope."""
    grad, gradients = pull_back(op, args, options)
    function, step = getattr(reference, op.__name__), 1e-6
    assert gradients[0] is not None
    for position, gradient in enumerate(gradients):
        if gradient is None:
            continue
        assert (gradient.shape, gradient.dtype) == (args[position].shape, args[position].dtype)
        for seed in (10, 11):
            direction = normal(*gradient.shape, dtype="float64", seed=seed)
            ends = []
            for sign in (1, -1):
                moved = list(args)
                moved[position] = args[position] + sign * step * direction
                # What a log-softmax leaves out is a constant -inf.
                ends.append(np.nan_to_num(first(function(*moved, **options)), nan=np.nan, neginf=0))
            terms = grad * (ends[0] - ends[1]) / (2 * step)
            precision = 1e-5 if gradient.dtype == "float32" else 1e-7
            allowed = precision * (1 + np.linalg.norm(terms))
            assert np.sum(gradient * direction) == pytest.approx(terms.sum(), abs=allowed)


def check_by_pytorch(op, args, options, function):
    """Compare each element with PyTorch's float64 gradient of `function(*tensors)`."""
    torch = pytest.importorskip("torch")
    grad, gradients = pull_back(op, args, options)
    leaves = [
        torch.tensor(arg, dtype=torch.float64, requires_grad=gradient is not None)
        for arg, gradient in zip(args, gradients, strict=True)
    ]
    function(*leaves).backward(torch.tensor(grad, dtype=torch.float64))
    for gradient, leaf in zip(gradients, leaves, strict=True):
        if gradient is not None:
            want = leaf.grad.numpy()
            # A sum of n random terms errs by about sqrt(n) of their epsilon, and may cancel.
            terms = grad.size / want.size
            ours = 32 * np.finfo(gradient.dtype).eps * max(np.abs(want).max(), np.sqrt(terms))
            # PyTorch keeps one running total, whose own error grows with n.
            assert_close(gradient, want, atol=ours + terms * np.finfo("float64").eps)


def assert_same_gradients(gots, wants):
    for got, want in zip(gots, wants, strict=True):
        assert_same(got, want)
