"""The reference must be right, and must tell right answers from wrong ones."""

import numpy as np
import pytest

from opsmith.bench._cases import Case
from opsmith.bench._checking.verdicts import Reference
from opsmith.bench._worker.numpy_operators import FUNCTIONS

LOG_1_3 = np.log([1.0, 3.0])
RAMP = [[[1.0, 2.0, 3.0, 4.0]]]


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "expected"),
    [
        ("softmax", [LOG_1_3 + 1000], {"axis": 0}, [0.25, 0.75]),
        ("log_softmax", [LOG_1_3], {"axis": 0}, np.log([0.25, 0.75])),
        ("activation", [LOG_1_3], {"act_type": "sigmoid"}, [0.5, 0.75]),
        ("activation", [[-1.0, 2.0]], {"act_type": "relu"}, [0, 2]),
        ("batch_norm", [[[5.0]], [3.0], [1.0], [1.0], [3.0]], {"eps": 1, "axis": 1}, [[7]]),
        ("fully_connected", [[[1.0, 2.0]], [[3.0, 4.0]], [5.0]], {}, [[16]]),
        ("pick", [[[1.0, 2.0], [3.0, 4.0]], [[1], [0]]], {"axis": 1, "keepdims": False}, [2, 3]),
        ("convolution", [RAMP, [[[1.0, 10.0]]]], {"stride": 2, "pad": 1}, [[[10, 32, 4]]]),
        ("convolution", [[[[1.0], [2.0]]], [[[3.0]], [[4.0]]]], {"num_group": 2}, [[[3], [8]]]),
        ("deconvolution", [RAMP, [[[1.0, 10.0]]]], {"pad": 1}, [[[12, 23, 34]]]),
        ("deconvolution", [[[[1.0, 2.0]]], [[[3.0]]]], {"stride": 2}, [[[3, 0, 6]]]),
        ("pooling", [[[[-1.0, -2.0]]]], {"kernel": [2], "pool_type": "max", "pad": 1},
         [[[-1, -1, -2]]]),
        ("pooling", [RAMP], {"kernel": [2], "pool_type": "avg", "stride": 2}, [[[1.5, 3.5]]]),
    ],
)  # fmt: skip
def test_known_answers(operator, inputs, options, expected):
    answer = FUNCTIONS[operator](*map(np.array, inputs), **options)
    np.testing.assert_allclose(answer, np.array(expected, float), strict=True)


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (np.float32([0, 1, 2]), None),
        (np.float32([1e-7, 1, 2]), None),
        (np.float32([[0, 1, 2]]), "shape (1, 3), expected (3,)"),
        (np.float64([0, 1, 2]), "dtype float64, expected float32"),
        (np.float32([0, 1.001, 2]), "at (1,): 1.00100005, expected 1"),
        (np.float32([0, 1, np.nan]), "at (2,): nan, expected 2"),
        (np.float32([np.inf, np.inf, 2]), "2 of 3 values"),
    ],
)
def test_faults_are_named(answer, fault):
    case = Case("custom", "activation", ((3,),), {"act_type": "relu"})
    found = Reference(case, [np.float32([-1, 1, 2])]).judge([answer]).fault
    assert found is None if fault is None else fault in found


def test_float32_accuracy_does_not_pass_as_float64():
    case = Case("custom", "activation", ((1,),), {"act_type": "tanh"}, dtype="float64")
    narrowed = np.tanh(np.float32([1])).astype(np.float64)
    assert "1 of 1 values" in Reference(case, [np.ones(1)]).judge([narrowed]).fault
