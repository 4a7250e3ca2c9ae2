"""MatMul, Gemm, Einsum and the softmaxes, in the cases that onnx's own tests leave out."""

import numpy as np
import pytest
from helpers import normal
from hypothesis import given
from hypothesis import strategies as st
from onnx_models import assert_matches_onnxruntime, model, session

TYPES = {"float32": "float", "float64": "double", "float16": "float16", "int32": "int32"}


def of_inputs(body, opset=21, **feed):
    inputs = ", ".join(
        f"{TYPES[each.dtype.name]}{list(each.shape)} {name}" for name, each in feed.items()
    )
    return model(f"({inputs.replace('[]', '')}) => (y) {{ {body} }}", opset), feed


def run(body, opset=21, **feed):
    return session(of_inputs(body, opset, **feed)[0]).run(None, feed)[0]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 5), (4, 5, 2)),
        ((0, 5), (5, 2)),
    ],
    ids=str,
)
def test_matmul_of_every_rank(left, right, dtype):
    a, b = (4 * normal(*left)).astype(dtype), (4 * normal(*right)).astype(dtype)
    tolerance = 2e-3 if dtype == "float16" else 1e-5
    assert_matches_onnxruntime(*of_inputs("y = MatMul(a, b)", a=a, b=b), tolerance=tolerance)


@pytest.mark.parametrize("group", [-1, 2])
def test_a_group_that_does_not_exist_is_refused(group):
    groups = np.array([[0], [group]], "int32")
    with pytest.raises(IndexError, match=r"group_indices must be in \[0, 2\)"):
        run("y = GroupedMatMul(x, w, g)", 29, x=normal(2, 3), w=normal(2, 3, 4), g=groups)


def test_bad_shapes_are_refused():
    with pytest.raises(ValueError, match=r"MatMul.*as many rows"):
        run("y = MatMul(a, b)", a=normal(2, 3), b=normal(4, 2))
    with pytest.raises(ValueError, match=r"C of shape \(3, 2\) must broadcast"):
        run("y = Gemm(a, b, c)", a=normal(1, 3), b=normal(3, 2), c=normal(3, 2))


@pytest.mark.parametrize(
    ("attributes", "left", "right"),
    [
        ("alpha=0.5", (2, 3, 4), (4, 5)),
        ("transA=1, transB=1", (2, 4, 3), (2, 5, 4)),
        ("transBatchA=1, transB=1", (3, 2, 6, 4), (2, 6, 5, 4)),
        ("transBatchA=1, transA=1, transBatchB=1", (4, 2, 3), (4, 2, 5)),
    ],
)
def test_fused_matmul(attributes, left, right):
    body = f"y = com.microsoft.FusedMatMul<{attributes}>(a, b)"
    assert_matches_onnxruntime(*of_inputs(body, a=normal(*left), b=normal(*right)))


@given(st.lists(st.text("abcD", max_size=3), min_size=1, max_size=3), st.data())
def test_einsum_agrees_with_numpy(terms, data):
    sizes = {"a": 2, "b": 3, "c": 1, "D": 4}
    labels = data.draw(st.permutations(sorted(set("".join(terms)))))
    target = data.draw(st.sampled_from(["", *(f"->...{''.join(labels[:n])}" for n in range(4))]))
    leading = [data.draw(st.sampled_from([(), (2,), (1,), (3, 2)])) for _ in terms]
    feed = {
        f"x{i}": normal(*lead, *map(sizes.get, term), 1, dtype="float64")[..., 0]
        for i, (lead, term) in enumerate(zip(leading, terms, strict=True))
    }
    equation = ", ".join(f"...{term}" for term in terms) + target
    got = run(f'y = Einsum<equation="{equation}">({", ".join(feed)})', **feed)
    np.testing.assert_allclose(got, np.einsum(equation, *feed.values()), atol=1e-12, strict=True)


def test_einsum_broadcasts_a_summed_axis():
    a, b = normal(3, 1), normal(4, 2)
    got = run('y = Einsum<equation="ij,jk">(a, b)', a=a, b=b)
    np.testing.assert_allclose(got, a * b.sum(0), atol=1e-5)


@pytest.mark.parametrize(
    "equation", ["ij,jk,kl", "i,jk", "ij,jk->ii", "ij,jk->z", "i1,jk", "ij,jj"]
)
def test_a_bad_equation_is_refused(equation):
    with pytest.raises(ValueError, match="Einsum"):
        run(f'y = Einsum<equation="{equation}">(a, b)', a=normal(2, 3), b=normal(3, 4))


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", ["", "<axis=0>", "<axis=-2>", "<axis=2>"])
def test_both_meanings_of_axis_on_a_view(op, opset, axis):
    body = f"t = Transpose<perm=[2, 0, 1]>(x) y = {op}{axis}(t)"
    assert_matches_onnxruntime(*of_inputs(body, opset, x=normal(2, 3, 4)))
