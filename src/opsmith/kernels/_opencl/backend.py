"""Launching translated kernels, and raising the faults that they report."""

import math
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.devices._device import Argument, count_groups
from opsmith.devices._opencl import OpenCLDevice
from opsmith.kernels._call import Call, Operand
from opsmith.kernels._definition import Definition
from opsmith.kernels._loops import axis_words, indexer_shape, plan_loops, raw_words
from opsmith.kernels._messages import compile_error
from opsmith.kernels._opencl.source import ENTRY, Program, Slot, Variant, generate
from opsmith.kernels._transfer import detach_inputs

_GROUP_SIZE = 128
_TERMS_PER_ITEM = 64  # Short, so that float sums do not stall.
# As in support.cl.
_FIRST_RECORD, _RECORDS = 16, 32
_FLAT, _COORDINATES, _ASSERTION = 1, 2, 3


class OpenCLBackend:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._programs: dict[Variant, Program] = {}

    def source(self, call: Call, device: OpenCLDevice) -> str:
        return self._program(self._variant(call, device)).text

    def run(self, call: Call, device: OpenCLDevice) -> list[Any]:
        packed = [
            device.empty(o.shape, o.dtype)
            if o.value is None
            else o.value
            if o.is_scalar
            else device.packed(o.value)
            for o in detach_inputs(call, device).operands
        ]
        if math.prod(call.out_shape):
            self._launch(call.with_values(packed), device)
        return packed[len(self._definition.inputs) :]

    def _variant(self, call: Call, device: OpenCLDevice) -> Variant:
        has_double = _has_double(device)
        for operand in call.operands:
            if operand.dtype.char in "dD" and not has_double:
                name = operand.parameter.name
                raise TypeError(
                    f"{name} is {operand.dtype}, but {device.name} has no double precision"
                )
        rank = None
        if self._definition.uses_coordinates:
            rank = len(self._indexer_shape(call))
        slots = (Slot(o.dtype, o.is_scalar, self._rank(o, rank or 0)) for o in call.operands)
        return Variant(tuple(slots), rank, has_double)

    def _rank(self, operand: Operand, indexer_rank: int) -> int:
        if operand.is_broadcast:
            return indexer_rank if operand.parameter.name in self._definition.exposed else 0
        return len(operand.shape)

    def _indexer_shape(self, call: Call) -> tuple[int, ...]:
        return indexer_shape(call, plan_loops(call), reduce_dims=self._definition.reduce_dims)

    def _program(self, variant: Variant) -> Program:
        if variant not in self._programs:
            self._programs[variant] = generate(self._definition, variant)
        return self._programs[variant]

    def _layout(self, call: Call) -> list[int]:
        """Return the words that `source._Writer` describes."""
        kept, reduced = ([len(axes), *axis_words(axes)] for axes in plan_loops(call))
        head = [*raw_words(call, self._definition), math.prod(call.out_shape)]
        if self._definition.is_reduction:
            return [*head, call.reduced_length, 3 + len(kept), *kept, *reduced]
        return [
            *head,
            *(self._indexer_shape(call) if self._definition.uses_coordinates else ()),
            *kept,
        ]

    def _launch(self, call: Call, device: OpenCLDevice) -> None:
        variant = self._variant(call, device)
        program = self._program(variant)
        try:
            kernel = device.compile_text(program.text, ENTRY)
        except RuntimeError as error:
            raise compile_error(self._definition, device.name, str(error)) from None
        report = None
        if program.can_fault:
            report = device.upload(
                np.zeros(_FIRST_RECORD + _RECORDS * variant.record_words, np.int64)
            )
        layout = device.upload(np.array(self._layout(call), np.int64))
        arguments = [layout, report, *map(_argument, call.operands)]
        group_size = min(_GROUP_SIZE, kernel.max_group_size, device.limits.group_size)

        def launch(items: int, *more: Argument) -> None:
            kernel.launch(device, count_groups(items, group_size), group_size, *arguments, *more)
            if report is not None:
                records = device.download(report)[_FIRST_RECORD:].reshape(_RECORDS, -1)
                self._raise_first(records, call, program)

        outputs = math.prod(call.out_shape)
        if not self._definition.is_reduction:
            return launch(outputs)
        terms, partials = call.reduced_length, None
        while True:
            parts = max(count_groups(terms, _TERMS_PER_ITEM), 1)
            into = (
                device.empty((outputs * parts * program.partial_bytes,), np.uint8)
                if parts > 1
                else None
            )
            # A CPU's thread wants neighbouring terms, and a GPU's neighbouring threads do.
            gap, step = (_TERMS_PER_ITEM, 1) if device.limits.is_cpu or parts == 1 else (1, parts)
            launch(outputs * parts, partials, into, *map(np.int64, (terms, parts, gap, step)))
            if parts == 1:
                return None
            terms, partials = parts, into

    def _raise_first(self, records: Array, call: Call, program: Program) -> None:
        if not (faults := [record for record in records.tolist() if record[1]]):
            return
        _, kind, subject, *index = min(faults)
        if kind == _ASSERTION:
            raise RuntimeError(f"assert({program.assertions[subject]}) failed")
        if kind not in (_FLAT, _COORDINATES):
            raise ValueError(
                f"integer division {'of the lowest value by -1' if subject else 'by zero'}"
            )
        operand = call.operands[subject]
        name, shape = operand.parameter.name, operand.shape
        if not operand.is_raw:
            name, shape = f"_raw_{name}", self._indexer_shape(call)
        where = index[0] if kind == _FLAT else tuple(index[: len(shape)])
        raise IndexError(
            f"{self._definition.name}: index {where} is out of bounds for raw {name} "
            f"of shape {shape}"
        )


def _has_double(device: OpenCLDevice) -> bool:
    return "cl_khr_fp64" in device.queue.device.extensions


def _argument(operand: Operand) -> Argument:
    if operand.is_scalar:
        return operand.value.astype({"e": "f", "?": "B"}.get(operand.dtype.char, operand.dtype))
    return operand.value
