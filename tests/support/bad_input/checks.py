"""The two searches for faults: every single spoiled argument, and random combinations."""

import itertools

import numpy as np
from bad_input.attempts import find_fault
from bad_input.spoilers import SIZES, SPOILERS, VAST, resize_everywhere, spoilers
from hypothesis import strategies as st


def _sizes_in(subject):
    arrays = [value for value in subject.arguments.values() if type(value) is np.ndarray]
    return sorted({size for array in arrays for size in array.shape})


def _single_changes(subject):
    for name, valid in subject.arguments.items():
        yield from ({name: spoil(valid)} for spoil in SPOILERS)
    sizes = _sizes_in(subject)
    for old, new in itertools.product(sizes, SIZES):
        yield resize_everywhere(subject.arguments, {old: new})
    # No elements, but a loop over the other axis would never end.
    for emptied, stretched in itertools.permutations(sizes, 2):
        yield resize_everywhere(subject.arguments, {emptied: 0, stretched: VAST})


def single_faults(subject):
    return list(filter(None, (find_fault(subject, each) for each in _single_changes(subject))))


@st.composite
def combined_changes(draw, subject):
    """Two arguments spoiled at once, often on arrays of other sizes."""
    valid, changes = subject.arguments, {}
    if sizes := _sizes_in(subject):
        resizing = st.dictionaries(st.sampled_from(sizes), st.sampled_from(SIZES), max_size=2)
        changes = resize_everywhere(valid, draw(resizing))
    if "out" in valid and draw(st.booleans()):
        changes["out"] = None  # Or it would refuse every other shape of result.
    for name in draw(st.tuples(*[st.sampled_from(list(valid))] * 2)):
        changes[name] = draw(spoilers)(valid[name])
    return changes
