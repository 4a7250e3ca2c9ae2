"""Neural-network operators on NumPy arrays, with the names and the maths of MXNet's `npx`.

Every operator takes any memory layout, lists and CPU DLPack tensors, and returns a NumPy array.
float32 and float64 are native, float16 is computed in float32, and integers take the dtype of
the float operands, or float64. `out=` must have the result's shape and dtype, and may overlap
an input. With a Dask array among the operands, the result is a lazy Dask array.
"""

from opsmith.npx._activation import activation, leaky_relu, relu, sigmoid
from opsmith.npx._convolution import convolution, deconvolution
from opsmith.npx._dense import batch_dot, fully_connected
from opsmith.npx._dropout import dropout
from opsmith.npx._indexing import embedding, one_hot, pick
from opsmith.npx._layer_norm import group_norm, layer_norm
from opsmith.npx._mxnet import set_np, waitall
from opsmith.npx._normalization import batch_norm
from opsmith.npx._pooling import pooling
from opsmith.npx._softmax import log_softmax, masked_log_softmax, masked_softmax, softmax
from opsmith.npx._sorting import argsort, sort, topk

__all__ = [
    "activation",
    "argsort",
    "batch_dot",
    "batch_norm",
    "convolution",
    "deconvolution",
    "dropout",
    "embedding",
    "fully_connected",
    "group_norm",
    "layer_norm",
    "leaky_relu",
    "log_softmax",
    "masked_log_softmax",
    "masked_softmax",
    "one_hot",
    "pick",
    "pooling",
    "relu",
    "set_np",
    "sigmoid",
    "softmax",
    "sort",
    "topk",
    "waitall",
]
