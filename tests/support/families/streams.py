"""The packed function behind ONNX models' streams of convolutions."""

import numpy as np

PACKED_EXTRAS = {
    "runtime.convolution_stream": {
        "data": np.linspace(-1, 1, 90, dtype="float32").reshape(1, 5, 6, 3),
        "arrays": [
            *(np.ones((16, 1, 1, 3), "float32"), np.ones(16, "float32"), np.zeros(3, "float32")),
            *(np.ones((16, 3, 3, 1), "float32"), np.ones(16, "float32"), np.ones(16, "float32")),
        ],
        "options": np.array([[1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 1, 1]]),
        "activations": "relu,",
        "residual": None,
    }
}
