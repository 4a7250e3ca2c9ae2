"""What the tests of prepared weights share."""

import numpy as np
import pytest
from helpers import normal

from opsmith import npx

FLOAT_FORMATS = ["float64", "float32", "float16", "bfloat16"]
FORMATS = [*FLOAT_FORMATS, "int8", "int4"]

# A layer, its data and its weight.
LAYERS = {
    "fully_connected": (npx.fully_connected, normal(6, 40), normal(21, 40)),
    "convolution": (npx.convolution, normal(4, 3, 6, 5), normal(7, 3, 3, 2)),
    "deconvolution": (npx.deconvolution, normal(4, 3, 6, 5), normal(3, 7, 3, 2)),
    "embedding": (npx.embedding, np.arange(12).reshape(4, 3), normal(21, 40)),
}
every_layer = pytest.mark.parametrize(("op", "data", "weight"), LAYERS.values(), ids=LAYERS)


def dtype_named(name):
    return np.dtype(pytest.importorskip("ml_dtypes").bfloat16 if name == "bfloat16" else name)
