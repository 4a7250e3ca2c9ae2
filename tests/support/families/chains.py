"""The packed function behind ONNX models' chains of elementwise nodes."""

import numpy as np

# max(a + b, a).
_PROGRAM = [[0, 0, 0, 0, 0], [0, 1, 0, 0, 0], [7, 0, 1, 0, 0], [11, 2, 0, 0, 1]]

PACKED_EXTRAS = {
    "runtime.chain": {
        "program": np.array(_PROGRAM, "int32"),
        "a": np.linspace(-1, 1, 30, dtype="float32").reshape(5, 6),
        "b": np.ones(6, "float32"),
        **dict.fromkeys("cdefgh"),
    }
}
