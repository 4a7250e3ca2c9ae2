"""The gradients of batch_norm, layer_norm and group_norm."""

import numpy as np
import pytest
from helpers import LENGTHS, assert_close, assert_same, normal, planted, positive
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from pullbacks import assert_same_gradients, check_by_differences, check_by_pytorch, pull_back

from opsmith import npx, vjp

SHAPES = array_shapes(min_dims=2, max_dims=4, max_side=9)
# Each kernel's way to normalise, on data whose parameters run along axis 1.
PATHS = {
    "batch-columns": (npx.batch_norm, (40, 6), {"training": True}),
    "batch-long-rows": (npx.batch_norm, (131, 6, 2), {"training": True}),
    "batch-runs": (npx.batch_norm, (3, 6, 13), {"training": True}),
    "layer-rows": (npx.layer_norm, (11, 37), {}),
    "layer-strips": (npx.layer_norm, (2, 9, 13), {"axis": 1}),
    "layer-narrow": (npx.layer_norm, (21, 9, 3), {"axis": 1}),
    "group": (npx.group_norm, (3, 6, 13), {"num_groups": 2}),
}
every_path = pytest.mark.parametrize(("op", "shape", "options"), PATHS.values(), ids=PATHS)


def operands(op, shape, axis=1, dtype="float32"):
    statistics = positive(2, shape[axis], dtype=dtype) if op is npx.batch_norm else []
    return [normal(*shape, dtype=dtype), *normal(2, shape[axis], dtype=dtype, seed=1), *statistics]


@pytest.mark.usefixtures("every_target")
class TestValues:
    @given(data=st.data(), shape=SHAPES)
    def test_finite_differences(self, dtype, data, shape):
        axis = data.draw(st.integers(-len(shape), len(shape) - 1))
        groups = data.draw(st.sampled_from([g for g in range(1, 10) if shape[1] % g == 0]))
        batch = {"axis": axis, "fix_gamma": data.draw(st.booleans())}
        for op, options in [
            (npx.layer_norm, {"axis": axis}),
            (npx.group_norm, {"num_groups": groups}),
            (npx.batch_norm, batch),
            (npx.batch_norm, batch | {"training": True}),
            (npx.batch_norm, batch | {"training": True, "use_global_stats": True}),
        ]:
            args = operands(op, shape, options.get("axis", 1), dtype)
            check_by_differences(op, args, options | {"eps": 0.01})

    @given(data=st.data(), shape=SHAPES, fix_gamma=st.booleans())
    def test_parameters_that_broadcast(self, dtype, data, shape, fix_gamma):
        full_rank = st.tuples(*(st.sampled_from([size, 1]) for size in shape))
        shapes = [data.draw(st.just(shape[1:2]) | full_rank) for _ in range(4)]
        args = [normal(*shape, dtype=dtype), *(positive(*s, dtype=dtype) for s in shapes)]
        check_by_differences(npx.batch_norm, args, {"fix_gamma": fix_gamma})

    def test_against_pytorch(self, dtype, torch):
        f = torch.nn.functional
        shapes = [shape for n in LENGTHS for shape in [(19, 2 * n + 2), (3, 6, n)]]
        shapes += [(333, 6), (131, 4, 3), (19, 70, 9)]
        for shape in [*shapes, (1100, 70), (1, 4, 30_001), (37, 8, 301), (9, 4500)]:

            def layer(x, gamma, beta):
                return f.layer_norm(x.movedim(1, -1), gamma.shape, gamma, beta, 0.1).movedim(-1, 1)

            def batch(training):
                return lambda x, g, b, m, v: f.batch_norm(x, m, v, g, b, training, eps=0.1)

            for op, options, function in [
                (npx.layer_norm, {"axis": 1}, layer),
                (npx.group_norm, {"num_groups": 2}, lambda x, g, b: f.group_norm(x, 2, g, b, 0.1)),
                (npx.batch_norm, {}, batch(False)),
                (npx.batch_norm, {"training": True}, batch(True)),
            ]:
                check_by_pytorch(
                    op, operands(op, shape, 1, dtype), options | {"eps": 0.1}, function
                )

    @every_path
    def test_a_large_mean_costs_no_digits(self, op, shape, options, dtype):
        x, *parameters = operands(op, shape, 1, dtype)
        steps, eps = np.round(3 * x), np.finfo(dtype).eps
        _, wants = pull_back(op, [steps, *parameters], options)
        _, gots = pull_back(op, [steps + 0.5 / eps, *parameters], options)
        for got, want in zip(gots[:3], wants[:3], strict=True):
            assert_close(got, want, atol=16 * eps * np.abs(want).max())

    @every_path
    @pytest.mark.parametrize("scale", [2.0**-90, 2.0**90])
    def test_squares_neither_overflow_nor_vanish(self, op, shape, options, scale):
        x, *parameters = operands(op, shape)
        options = options | {"eps": 0}
        _, (dx, *wants) = pull_back(op, [x, *parameters], options)
        _, gots = pull_back(op, [x * scale, *parameters], options)
        assert_same_gradients(gots, [dx / scale, *wants])


@every_path
def test_nan_spoils_only_what_it_was_averaged_with(op, shape, options):
    x, *parameters = operands(op, shape)
    args = [planted(x, (-1,) * x.ndim, np.nan), *parameters]
    _, (dx, _, dbeta, *_) = pull_back(op, args, options)
    assert_same(np.isnan(dx), np.isnan(op(*args, **options)))
    assert np.isfinite(dbeta).all()


@every_path
def test_the_gradient_is_that_of_the_first_result(op, shape, options):
    args = operands(op, shape)
    result, _ = vjp(op, *operands(op, shape), **options, output_mean_var=True)
    assert_same_gradients(result, op(*operands(op, shape), **options, output_mean_var=True))
    _, wants = pull_back(op, args, options)
    assert_same_gradients(pull_back(op, args, options | {"output_mean_var": True})[1], wants)


@pytest.mark.parametrize("argnums", [None, 0, 1, 2])
@pytest.mark.parametrize("shape", [(1, 3, 1), (3, 1, 1), (3, 1, 3)], ids=str)
def test_parameters_of_the_data_rank(shape, argnums):
    args = [normal(3, 3, 3), *positive(4, *shape)]
    check_by_differences(npx.batch_norm, args, {})
    _, everything = pull_back(npx.batch_norm, args, {})
    wants = [want if argnums in (None, i) else None for i, want in enumerate(everything)]
    assert_same_gradients(pull_back(npx.batch_norm, args, {}, argnums=argnums)[1], wants)


def test_running_statistics_move_once_and_have_no_gradient():
    plain, traced = (operands(npx.batch_norm, (5, 3, 4)) for _ in range(2))
    want = npx.batch_norm(*plain, training=True)
    y, pullback = vjp(npx.batch_norm, *traced, training=True)
    assert pullback(y)[3:] == (None, None)
    assert_same(y, want)
    assert_same_gradients(traced, plain)


def test_inference_keeps_the_statistics_that_it_used():
    args = operands(npx.batch_norm, (5, 3, 4))
    y, pullback = vjp(npx.batch_norm, *args)
    wants = pullback(y)
    npx.batch_norm(*args, training=True)
    assert_same_gradients(pullback(y), wants)
