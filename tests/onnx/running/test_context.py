import numpy as np
import pytest

from opsmith.onnx._running.context import RunContext, release_idle_memory


def address(array):
    return array.ctypes.data


@pytest.mark.parametrize("size", [0, 1, 1000, 100_000, 2_000_000])
def test_arrays_are_aligned_and_zeros_are_zero(size):
    context = RunContext()
    context.run(np.ones, size)
    zeros = context.run(np.zeros, size)
    assert address(zeros) % 64 == 0
    assert not zeros.any()


def test_a_freed_block_serves_the_next_array_of_about_its_size():
    release_idle_memory()
    context = RunContext()
    first = address(context.run(np.empty, 100_000))
    assert address(context.run(np.empty, 10_000)) != first
    assert address(context.run(np.empty, 90_000)) == first


def test_an_array_outlives_its_context_and_can_be_resized():
    array = RunContext().run(np.arange, 5000)
    array.resize(50_000, refcheck=False)
    assert array[:5001].tolist() == [*range(5000), 0]


def test_the_limit_and_the_silence_hold_only_inside():
    context = RunContext(largest_array=1000)
    with pytest.raises(MemoryError):
        context.run(np.zeros, 126)
    assert context.run(np.log, 0.0) == -np.inf
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        np.log(np.zeros(126))
