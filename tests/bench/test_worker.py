import io

import numpy as np
import pytest

from opsmith.bench._worker import timing, wire


def test_arrays_cross_the_wire_unchanged():
    arrays = [np.arange(6.0).reshape(2, 3).T, np.array(3, np.float16), np.empty((0, 2), np.int64)]
    stream = io.BytesIO()
    wire.send(stream, wire.Message({"text": "two\nlines"}, arrays))
    fields, received = wire.receive(io.BytesIO(stream.getvalue()))
    assert fields == {"text": "two\nlines"}
    for got, sent in zip(received, arrays, strict=True):
        np.testing.assert_array_equal(got, sent, strict=True)


@pytest.mark.parametrize("length", [0, 5, -1])
def test_a_message_cut_short_is_an_end_of_file(length):
    stream = io.BytesIO()
    wire.send(stream, wire.Message({}, [np.ones(4)]))
    with pytest.raises(EOFError):
        wire.receive(io.BytesIO(stream.getvalue()[:length]))


def test_the_timed_loop_makes_exactly_the_call():
    seen = []
    call = timing.Call(lambda *args, **kwargs: seen.append((args, kwargs)), 1, "a", function=2)
    call.compile_loop()(3)
    assert seen == [((1, "a"), {"function": 2})] * 3


@pytest.mark.parametrize(("call_s", "loops"), [(2**-22, 2**14), (2**-10, 4), (1.0, 1)])
def test_calibration_fills_a_sample(call_s, loops):
    assert timing.calibrate(lambda count: count * call_s, 2**-8) == loops


def test_calibration_is_not_fooled_by_one_interruption():
    delays = iter([1.0])
    assert timing.calibrate(lambda count: count * 2**-22 + next(delays, 0), 2**-8) == 2**14


def test_settling_waits_until_the_process_is_idle(monkeypatch):
    cpu_times = iter([0.0, 0.1, 0.1, 0.2, 0.2, 0.2])
    sleeps = []
    monkeypatch.setattr(timing.time, "process_time", cpu_times.__next__)
    monkeypatch.setattr(timing.time, "sleep", sleeps.append)
    timing.settle()
    assert len(sleeps) == 3
