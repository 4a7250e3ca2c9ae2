"""A product of one-hot rows becomes a look-up."""

import numpy as np
import pytest
from helpers import normal
from onnx_models import assert_matches_onnxruntime, model, steps

CLASSES, TABLE = np.arange(5), normal(5, 3)


def embedding(x, classes=CLASSES, table=TABLE, outputs="y"):
    """Return the steps of a model that embeds x, having checked its results."""
    shape = ", ".join(["n", *map(str, x.shape[1:])])
    text = f"""({"float" if x.dtype.kind == "f" else x.dtype}[{shape}] x) => ({outputs}) {{
        same = Equal(x, classes)
        hot = Cast<to=1>(same)
        y = MatMul(hot, table)
    }}"""
    content = model(text, classes=classes.astype(x.dtype), table=table)
    return steps(assert_matches_onnxruntime(content, {"x": x}, {"x": x[:1]}))


@pytest.mark.parametrize("kind", [np.int32, np.int64])
@pytest.mark.parametrize("shape", [(10, 1), (2, 5, 1)])
def test_rows_are_looked_up_and_other_numbers_give_zeros(kind, shape):
    x = np.array([0, 4, 2, 2, -1, -3, 5, 6, np.iinfo(kind).min, np.iinfo(kind).max], kind)
    kinds = embedding(x.reshape(shape), CLASSES[None])
    assert "Gather" in kinds
    assert "opsmith.Dense" not in kinds


@pytest.mark.parametrize(
    "change",
    [
        {"x": np.array([[0, 1, 2, 0, 4]])},
        {"x": np.array([[0.5], [1]], np.float32)},
        {"classes": np.array([0, 1, 1, 3, 4])},
        {"classes": CLASSES[None, None]},
        {"table": np.where(TABLE > 0.5, np.float32("inf"), TABLE)},
        {"table": TABLE[:, 0]},
        {"outputs": "y, hot"},
    ],
)
def test_near_misses_stay_products(change):
    assert "Gather" not in embedding(**{"x": np.array([[1], [3]])} | change)
