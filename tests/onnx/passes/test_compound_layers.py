"""The products and sums inside `com.microsoft`'s nodes end up in dense layers."""

import pytest
from onnx_layers import checked_steps, floats

FEED = {"x": floats(2, 5, 8)}
WEIGHTS = {name: floats(8, 8, seed=i) / 2 for i, name in enumerate(["wq", "wk", "wv", "out"])}
WEIGHTS |= {name: floats(8, seed=i) for i, name in enumerate(["gamma", "beta", "bias"])}
WEIGHTS |= {"packed": floats(8, 24) / 2, "biases": floats(24)}


@pytest.mark.parametrize(
    ("norm", "op"),
    [
        ("SkipLayerNormalization(p, x, gamma, beta, bias)", "LayerNormalization"),
        ("SkipSimplifiedLayerNormalization(p, x, gamma)", "RMSNormalization"),
    ],
)
def test_a_block_of_bert(norm, op):
    body = f"""a = com.microsoft.Attention <num_heads = 2> (x, packed, biases)
        p = MatMul(a, out) y, , , total = com.microsoft.{norm}"""
    kinds = checked_steps(body, FEED, "y, total", **WEIGHTS)
    assert kinds == ["opsmith.Dense", "opsmith.PackedAttention", "opsmith.Dense", op]


def test_biases_join_their_projections():
    body = """q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)
        y = com.microsoft.MultiHeadAttention <num_heads = 2> (q, k, v, biases)"""
    assert not {"Add", "MatMul", "opsmith.Chain"} & set(checked_steps(body, FEED, **WEIGHTS))
