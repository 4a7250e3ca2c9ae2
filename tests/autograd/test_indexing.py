"""Our gradients of `traced[index]` are those that autograd has by itself."""

import pickle

import numpy as np
import pytest
from helpers import assert_same, run_python

pytest.importorskip("autograd")

GRADIENTS = """
    import pickle, sys
    import autograd
    import autograd.numpy as anp
    import numpy as np

    if sys.argv[1] == "ours":
        import opsmith.autograd

    x = np.random.default_rng(0).standard_normal((3, 4, 2))
    indices = [
        1, -1, (), (0, 1, 1), np.s_[::-2], np.s_[..., None, 1], np.s_[:, 1:1], True, np.int64(2),
        [0, 0, 2], np.s_[1:, [1, 1]], x > 0,
    ]

    def of_array(x):
        return sum(anp.sum(anp.abs(x[index]) ** 3) for index in indices) + anp.sum(x * x)

    def of_containers(p):
        first, (second, scalar) = p["list"][0], p["list"][1]
        sliced = p["list"][:1][0]
        return anp.sum(first * second * p["x"] * p["x"] * sliced * scalar * p["0-d"] * p["0-d"])

    def gradients(x):
        p = {"list": [x * 2, (x + 1, 3.0)], "x": x, "0-d": np.array(2.0), "unused": x}
        found = autograd.grad(of_containers)(p)
        yield from (found["list"][0], *found["list"][1], found["x"], found["0-d"], found["unused"])
        yield autograd.grad(of_array)(x)

    def total(x):
        return sum(anp.sum(each**2) for each in gradients(x))

    results = [*gradients(x), *gradients(x.astype("float32"))]
    results += [autograd.grad(total)(x), autograd.make_jvp(total)(x)(x)[1]]
    print(pickle.dumps(results).hex())
"""


def test_first_and_second_derivatives_have_the_same_bits():
    ours, theirs = (
        pickle.loads(bytes.fromhex(run_python(GRADIENTS, whose))) for whose in ("ours", "theirs")
    )
    assert np.any(theirs[-2])
    for pair in zip(ours, theirs, strict=True):
        assert_same(*pair)
