"""Layers and optimisers written in the idioms of Chainer's kernels, against NumPy."""

import numpy as np
import pytest
from helpers import assert_close, assert_same, normal
from numpy.lib.stride_tricks import sliding_window_view

from opsmith.kernels import elementwise, reduce


def windows(x, size, stride, pad, fill):
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_lstm_gates_through_templates_and_macros(device, dtype):
    preamble = """
        template <typename T> __device__ T logistic(T x) {
            const T half = 0.5;
            return half + half * tanh(half * x);
        }
        #define GATES \\
            T keep = logistic(f); \\
            T take = logistic(i_);
    """
    code = "GATES; c = take * (a > 0 ? a : (T)0) + keep * c_prev"
    kernel = elementwise("T c_prev, T a, T i_, T f", "T c", code, "lstm", preamble=preamble)
    c, a, i, f = gates = normal(4, 50, dtype=dtype)
    want = np.maximum(a, 0) / (1 + np.exp(-i, dtype=float)) + c / (1 + np.exp(-f, dtype=float))
    assert_close(kernel(*gates, device=device), want, atol=4 * np.finfo(dtype).eps)


def test_cross_entropy(device):
    kernel = reduce(
        "S t, raw T log_y, int32 classes, raw T scale, S ignored",
        "T loss",
        "t == ignored ? T(0) : log_y[_j * classes + t]",
        *("a + b", "loss = static_cast<T>(-a * scale[0])", "0", "cross_entropy"),
    )
    log_y, labels = normal(6, 4), np.int32([0, 3, -1, 2, 2, 1])
    got = kernel(labels, log_y, 4, np.array(0.2, "float32"), -1, device=device)
    assert_close(got, -log_y[np.arange(6), labels][labels >= 0].mean(), atol=1e-6)


def test_im2col(device):
    code = """
        int plane = i / (k * k * side * side), ky = i / (k * side * side) % k;
        int row = ky + i / side % side * stride - pad;
        int column = i / (side * side) % k + i % side * stride - pad;
        if (row >= 0 && row < w && column >= 0 && column < w) {
          col = img[column + w * (row + w * plane)];
        } else {
          col = 0;
        }
    """
    inputs = "raw T img, int32 w, int32 side, int32 k, int32 stride, int32 pad"
    x, col = normal(2, 3, 7, 7), np.empty((2, 3, 3, 3, 4, 4), "float32")
    elementwise(inputs, "T col", code, "im2col")(x, 7, 4, 3, 2, 1, col, device=device)
    assert_same(col, windows(x, 3, 2, 1, 0).transpose(0, 1, 4, 5, 2, 3))


def test_max_pooling(device):
    code = """
        int plane = i / (side * side);
        int top = i / side % side * 2 - 1, left = i % side * 2 - 1;
        out = -CUDART_INF_F;
        for (int y = max(0, top); y < min(w, top + 3); ++y)
          for (int x = max(0, left); x < min(w, left + 3); ++x) {
            float v = in[x + w * (y + w * plane)];
            if (out < v) { out = v; where = x - left + 3 * (y - top); }
          }
    """
    kernel = elementwise("raw T in, int32 w, int32 side", "T out, S where", code, "max_pool")
    x, shape = normal(2, 3, 7, 7), (2, 3, 4, 4)
    out, where = kernel(x, 7, 4, np.empty(shape, "float32"), np.empty(shape, int), device=device)
    patches = windows(x, 3, 2, 1, -np.inf).reshape(*shape, 9)
    assert_same(out, patches.max(-1))
    assert_same(where, patches.argmax(-1))


def test_adam_updates_float16_in_float32(device):
    kernel = elementwise(
        "P grad, T rate, T eps, raw T dummy",
        "P param, P m, P v",
        """T g = static_cast<T>(grad);
           m += 0.1 * (g - m);
           v += 0.001 * (g * g - v);
           param -= rate * m / (sqrt(static_cast<T>(v)) + eps);""",
        "adam",
    )
    grad, param, m, v = state = np.abs(normal(4, 70, dtype="float16"))
    g, p, m0, v0 = state.astype(float)
    kernel(grad, 0.01, 1e-8, np.empty(0, "float32"), param, m, v, device=device)
    m1, v1 = m0 + 0.1 * (g - m0), v0 + 0.001 * (g * g - v0)
    assert_close(state, [g, p - 0.01 * m1 / np.sqrt(v1), m1, v1], rtol=1e-3, atol=1e-6)


def test_embedding_gradient(device):
    code = "ptrdiff_t at[] = {id, i % width}; if (mask) atomicAdd(&gW[at], gy)"
    kernel = elementwise("T gy, S id, bool mask, S width", "raw T gW", code, "embed_backward")
    gy, ids = normal(500, 8), np.arange(500, dtype="int32") % 7 - 1
    got = kernel(gy, ids[:, None], ids[:, None] >= 0, 8, np.zeros((6, 8), "float32"), device=device)
    assert_close(got, [gy[ids == row].sum(0, dtype=float) for row in range(6)], atol=1e-5)
