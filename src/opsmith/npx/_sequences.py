"""Batches of sequences that have different lengths."""

from __future__ import annotations

import numpy as np

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.chunking import Layout, all_but, per_row
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith._core.python_call import PythonCall
from opsmith.npx._rows import scatter_rows, take_rows

__all__ = ["sequence_last", "sequence_mask", "sequence_reverse"]


class _Sequences:
    """The checked arguments that the operators share."""

    def __init__(
        self, operator: str, data: Operand, lengths: Operand | None, uses: bool, axis: int
    ) -> None:
        self.call = call = PythonCall(operator)
        self.data = call.array(data, "data")
        self._lengths = None if lengths is None else call.indices(lengths, "sequence_length")
        if call.flag(uses, "use_sequence_length") and lengths is None:
            call.refuse("use_sequence_length is True, but sequence_length is None")
        if self.data.ndim < 2:
            call.refuse(f"data must have axes for time and the batch, got shape {self.data.shape}")
        self.axis = call.integer(axis, "axis")
        if self.axis not in (0, 1):
            call.refuse(f"axis must be 0 or 1, got {self.axis}")
        self.steps, self.batch = self.data.shape[self.axis], self.data.shape[1 - self.axis]
        if self._lengths is not None and self._lengths.shape != (self.batch,):
            call.refuse(
                f"sequence_length must have shape ({self.batch},), for data of shape "
                f"{self.data.shape} with time on axis {self.axis}; got {self._lengths.shape}"
            )

    def read_lengths(self, least: int = 0, *, may_exceed: bool = False) -> Array:
        if self._lengths is None:
            return np.full(self.batch, self.steps)
        lengths, lowest, highest = self.call.whole_numbers(self._lengths, "sequence_length")
        if lengths.size and lowest < least:
            self.call.refuse(f"sequence_length holds {lowest}, but the least length is {least}")
        if highest > (np.iinfo(np.int64).max if may_exceed else self.steps):
            self.call.refuse(f"sequence_length holds {highest}, but data has {self.steps} steps")
        return lengths

    def along_time(self, vector: Array) -> Array:
        """Shape a vector to broadcast over the first two axes."""
        return vector if self.axis else vector[:, None]

    def along_batch(self, vector: Array) -> Array:
        return vector[:, None] if self.axis else vector

    def index(self, steps: Array, samples: Array) -> tuple[Array, Array]:
        return (samples, steps) if self.axis else (steps, samples)

    def index_of_last(self) -> tuple[Array, Array]:
        return self.index(self.read_lengths(least=1) - 1, np.arange(self.batch))


def _sequence_chunks(operands: Arguments, options: Arguments) -> Layout:
    axis = int(options["axis"])
    axes = all_but(operands["data"], axis)
    return Layout({"data": axes, "sequence_length": [1 - axis]}, [axes])


def _own_transpose(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    """A reversal undoes itself, and a mask with zeros passes what it kept."""
    others = arguments | ({"value": 0} if "value" in arguments else {})
    return op(**arguments), lambda grad: {"data": op(**others | {"data": grad})}


@operator(gradient=Gradient(_own_transpose, ("data",)), chunks=_sequence_chunks)
def sequence_mask(
    data: Operand,
    sequence_length: Operand | None = None,
    use_sequence_length: bool = False,
    value: float = 0.0,
    axis: int = 0,
    *,
    out: Array | None = None,
) -> Array:
    """Return a copy of `data` with `value` at every step beyond a sequence's length.

    Args:
        data: Of shape `(time, batch, ...)`, or `(batch, time, ...)` if `axis` is 1.
        sequence_length: A length for each sequence; floats are truncated. A negative one raises,
            and one beyond the data masks nothing. By default every sequence is whole.
        use_sequence_length: If True, the lengths are required. They are used whenever given.
        value: An integer dtype must hold it exactly.
        axis: That of time: 0 or 1.
        out: An array to receive the result.

    >>> sequence_mask([[1, 2, 3], [4, 5, 6]], [1, 2], True, value=-1, axis=1)
    array([[ 1, -1, -1],
           [ 4,  5, -1]])
    """
    given = _Sequences("sequence_mask", data, sequence_length, use_sequence_length, axis)
    filling = given.call.scalar(value, "value", given.data.dtype)

    def write(target: Array) -> None:
        lengths = given.along_batch(given.read_lengths(may_exceed=True))
        if target.size:
            is_beyond = given.along_time(np.arange(given.steps)) >= lengths
            target[...] = given.data
            target.reshape(*target.shape[:2], -1)[is_beyond] = filling

    return given.call.fill(given.data.shape, given.data.dtype, out, write)


def _last_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    result, data = op(**arguments), arguments["data"]
    lengths, axis = arguments["sequence_length"], arguments["axis"]
    index = _Sequences("sequence_last", data, lengths, False, axis).index_of_last()
    return result, lambda grad: {"data": scatter_rows(grad, index, data.shape)}


def _last_chunks(operands: Arguments, options: Arguments) -> Layout:
    axes = per_row(None, operands["data"], int(options["axis"]))
    return _sequence_chunks(operands, options)._replace(outputs=[axes])


@operator(gradient=Gradient(_last_rule, ("data",)), chunks=_last_chunks)
def sequence_last(
    data: Operand,
    sequence_length: Operand | None = None,
    use_sequence_length: bool = False,
    axis: int = 0,
    *,
    out: Array | None = None,
) -> Array:
    """Return the last step of each sequence, of shape `(batch, ...)`.

    The arguments are those of `sequence_mask`, but a length of 0 or beyond the data raises.

    >>> sequence_last([[1, 2, 3], [4, 5, 6]], [1, 2], True, axis=1)
    array([1, 5])
    """
    given = _Sequences("sequence_last", data, sequence_length, use_sequence_length, axis)
    if given.batch and not given.steps:
        given.call.refuse(f"data of shape {given.data.shape} has no last step on axis {given.axis}")

    def write(target: Array) -> None:
        take_rows(given.data, given.index_of_last(), target)

    return given.call.fill((given.batch, *given.data.shape[2:]), given.data.dtype, out, write)


@operator(gradient=Gradient(_own_transpose, ("data",)), chunks=_sequence_chunks)
def sequence_reverse(
    data: Operand,
    sequence_length: Operand | None = None,
    use_sequence_length: bool = False,
    axis: int = 0,
    *,
    out: Array | None = None,
) -> Array:
    """Reverse each sequence within its length. The steps beyond that stay where they are.

    The arguments are those of `sequence_mask`, but a length beyond the data raises.

    >>> sequence_reverse([[1, 2, 3], [4, 5, 6]], [3, 2], True, axis=1)
    array([[3, 2, 1],
           [5, 4, 6]])
    """
    given = _Sequences("sequence_reverse", data, sequence_length, use_sequence_length, axis)

    def write(target: Array) -> None:
        lengths = given.along_batch(given.read_lengths())
        if target.size:
            steps = given.along_time(np.arange(given.steps))
            sources = np.where(steps < lengths, lengths - 1 - steps, steps)
            samples = given.along_batch(np.arange(given.batch))
            take_rows(given.data, given.index(sources, samples), target)

    return given.call.fill(given.data.shape, given.data.dtype, out, write)
