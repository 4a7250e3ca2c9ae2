"""Grids, signals, losses, strings and sequences, beyond what the standard's own cases cover."""

import numpy as np
import pytest
from onnx_models import assert_matches_onnxruntime, model
from onnx_single_nodes import call, check, ints, normal

WORDS = np.array(["The  cat", "", " é b ", "the", "a,,b"], object)
LABELS = ints([[0, 2], [-1, 1]])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample(mode, padding_mode, align_corners):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    check("GridSample", normal(2, 3, 5, 4), normal(2, 6, 7, 2) * 2, tolerance=1e-5, **options)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("GridSample", [normal(1, 2, 3, 4, 5), normal(1, 2, 2, 3, 3)], {}),
        ("AffineGrid", [normal(2, 3, 4), ints([2, 1, 3, 4, 2])], {}),
        (
            "Col2Im",
            [normal(2, 8, 12), ints([5, 6]), ints([2, 2])],
            {"dilations": [2, 3], "pads": [1, 0, 0, 0]},
        ),
        ("DFT", [normal(2, 7, 3, 1), ints(10)], {"opset": 17, "onesided": 1}),
        ("DFT", [normal(2, 3, 8, 2)], {"inverse": 1}),
        ("STFT", [normal(2, 50, 1), ints(7), normal(16)], {}),
        ("HammingWindow", [ints(9)], {"periodic": 0}),
        (
            "MelWeightMatrix",
            [*map(ints, [20, 64, 16000]), *map(np.asarray, np.float32([30, 7600]))],
            {},
        ),
        ("Range", [np.array(each, np.float32) for each in (1, -0.3, -0.25)], {}),
        ("Range", [*map(ints, [7, -3, -4])], {}),
        ("Dropout", [normal(3), np.array(0.5, "f"), np.array(False)], {"outputs": 2}),
        ("SoftmaxCrossEntropyLoss", [normal(2, 3, 2), LABELS, normal(3)], {"ignore_index": -1}),
        ("StringSplit", [WORDS], {"outputs": 2}),
        ("StringSplit", [WORDS], {"outputs": 2, "delimiter": ",", "maxsplit": 1}),
        ("Squeeze", [normal(1, 2, 1), ints([])], {}),
        ("RegexFullMatch", [WORDS], {"pattern": r"[\w ]+"}),
    ],
)
def test_against_onnxruntime(op, inputs, attributes):
    check(op, *inputs, tolerance=1e-5, **attributes)


@pytest.mark.parametrize(
    "attribute",
    [
        "value_float = 1.5",
        "value_floats = [1.5, 2.0]",
        "value_int = 3",
        "value_ints = [3, 4]",
        'value_string = "a"',
        'value_strings = ["a", "bc"]',
    ],
)
def test_each_form_of_constant(attribute):
    assert_matches_onnxruntime(model(f"() => (y) {{ y = Constant<{attribute}>() }}"), {})


def test_range_tells_large_integers_apart():
    result = call("Range", *map(ints, [2**60, 2**60 + 5, 2]))
    assert result.tolist() == [2**60, 2**60 + 2, 2**60 + 4]


def test_a_sequence_is_never_changed_in_place():
    text = """(float[5, 2] x, int64 last) => (a, b) {
        s = SplitToSequence(x, two)
        longer = SequenceInsert(s, x, last)
        shorter = SequenceErase(s, last)
        a = ConcatFromSequence<axis = 0>(longer)
        b = ConcatFromSequence<axis = -1, new_axis = 1>(shorter)
    }"""
    assert_matches_onnxruntime(model(text, two=ints(2)), {"x": normal(5, 2), "last": ints(-1)})


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("SequenceAt", [[normal(1)], ints(1)], {}, "position 1 is out of bounds"),
        ("SequenceInsert", [[], normal(1), ints(-1)], {}, "position -1 is out of bounds"),
        ("SequenceErase", [[]], {}, "a sequence of 0"),
        ("OptionalGetElement", [None], {}, "empty optional"),
        ("Range", [*map(ints, [0, 3, 0])], {}, "delta must not be 0"),
        ("NegativeLogLikelihoodLoss", [normal(2, 3, 2), LABELS], {}, "labels must be in"),
        ("MaxUnpool", [normal(1, 1, 1), ints([[[2]]])], {"kernel_shape": [2]}, "I must be in"),
        ("STFT", [normal(1, 9, 2), ints(1)], {}, "for a onesided result"),
        ("RegexFullMatch", [WORDS], {"pattern": "[[:alpha:]]"}, "RE2"),
    ],
)
def test_bad_values_are_refused(op, inputs, attributes, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call(op, *inputs, **attributes)
