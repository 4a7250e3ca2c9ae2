"""Kernels on the CPU. A call is planned here once, and repeated by the native code."""

import ctypes
import functools
import math
import struct
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from opsmith._core.aliases import Array
from opsmith._native import kernel_key, run_kernel
from opsmith.kernels import _compiler
from opsmith.kernels._call import Call, Operand
from opsmith.kernels._cpu_source import Slot, Variant, generate
from opsmith.kernels._definition import Definition, DType, Returns
from opsmith.kernels._loops import Axis, Loops, axis_words, indexer_shape, plan_loops, raw_words

_MOST_PLANS = 256
_MOST_COST = 2**62
# Cheap elements go to the threads in runs of whole vectors and cache lines.
_CHEAP_CYCLES, _GRAIN = 50, 64
# An accumulator takes at most a few hundred values in a row, which bounds a float sum's error.
_SEGMENT_ALONG, _SEGMENT_ACROSS = 8192, 256
_WIDEST_TILE = 1024  # Its accumulators stay in the L1 cache.
_LONGEST_SHORT_ROW, _MANY_ROWS = 64, 4096
_FEWEST_LANES = 8  # As in include/reduction.h.


class Role(IntEnum):
    SCALAR = 0
    INPUT = 1
    ELEMENT_INPUT = 2  # May be the very same view as an ELEMENT_OUTPUT.
    OUTPUT = 3
    ELEMENT_OUTPUT = 4


class Plan(NamedTuple):
    """Read by native/python/kernel_plans.cpp. The lists of integers have 64 bits an entry."""

    name: str
    schedule: bytes  # See native/ops/user_kernel/user_kernel.cpp.
    layout: bytes  # See include/arrays.h.
    roles: bytes
    dtypes: tuple[DType, ...]
    output_shape: bytes
    returns: Returns


class _Work(NamedTuple):
    variant: Variant
    layout: list[int]
    phases: list[tuple[int, float]]  # Units, and their cost in cycles.
    partials: int = 0  # How many pass from the first phase to the second.


class CpuBackend:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._libraries: dict[Variant, ctypes.CDLL] = {}
        self.plans: dict[bytes, Plan] = {}

    def source(self, call: Call, device: None) -> str:
        return generate(self._definition, self._divide(self._stage(call)).variant)

    def run(self, call: Call, device: None, options: tuple[object, ...]) -> list[Array]:
        """Return every output. `options` are the keywords on which the plan depends."""
        staged = self._stage(call)
        arguments = tuple(o.value for o in staged.operands if o.value is not None)
        key = kernel_key(arguments, *options)
        plan = self.plans.get(key) if key else None
        if plan is None:
            plan = self._plan(staged)
            if len(self.plans) >= _MOST_PLANS:
                self.plans.clear()
            if key:
                self.plans[key] = plan
        return list(run_kernel(plan._replace(returns=Returns.TUPLE), arguments))

    def _stage(self, call: Call) -> Call:
        """Return the call with copies of the arrays that compiled code cannot use as they are."""
        outputs = [o for o in call.operands if o.parameter.is_output and o.value is not None]
        values = []
        for operand in call.operands:
            value = operand.value
            if isinstance(value, np.ndarray):
                is_readable = value.flags.aligned and value.dtype.isnative
                is_readable &= value.flags.c_contiguous or not self._is_walked(operand)
                if not is_readable or any(self._is_overwritten(operand, o) for o in outputs):
                    value = np.array(value, operand.dtype, order="C")
            values.append(value)
        return call.with_values(values)

    def _is_walked(self, operand: Operand) -> bool:
        """Whether the code may step a pointer through a raw array, as if it were in C order."""
        parameter, definition = operand.parameter, self._definition
        is_pointed_at = parameter.is_raw and parameter.name in definition.pointed_at
        return is_pointed_at and "strides" not in definition.words

    def _is_overwritten(self, operand: Operand, output: Operand) -> bool:
        a, b = operand.value, output.value
        if operand.parameter.is_output or not np.may_share_memory(a, b):
            return False
        roles = self._role(operand), self._role(output)
        is_same_view = (a.shape, a.strides, a.dtype) == (b.shape, b.strides, b.dtype)
        is_same_view &= a.ctypes.data == b.ctypes.data
        return not (is_same_view and roles == (Role.ELEMENT_INPUT, Role.ELEMENT_OUTPUT))

    def _role(self, operand: Operand) -> Role:
        if operand.is_scalar:
            return Role.SCALAR
        definition = self._definition
        by_element = operand.is_broadcast and not definition.is_reduction
        by_element &= operand.parameter.name not in definition.pointed_at
        if operand.parameter.is_output:
            return Role.ELEMENT_OUTPUT if by_element else Role.OUTPUT
        return Role.ELEMENT_INPUT if by_element else Role.INPUT

    def _plan(self, call: Call) -> Plan:
        definition = self._definition
        schedule, layout = [0, 0, 0], []
        if math.prod(call.out_shape):
            work = self._divide(call)
            library = self._load(work.variant)
            workspace = 0
            if work.partials:
                each = ctypes.c_ssize_t.in_dll(library, "opsmith_partial_bytes").value
                workspace = min(work.partials * each, _MOST_COST)
            is_serial = ctypes.c_bool.in_dll(library, "opsmith_uses_atomics").value
            entry = ctypes.cast(library.opsmith_kernel, ctypes.c_void_p).value or 0
            schedule, layout = [entry, is_serial, workspace], work.layout
            for units, cost in work.phases:
                schedule += [units, min(math.ceil(cost), _MOST_COST)]
        return Plan(
            definition.name,
            _pack(schedule),
            _pack(layout),
            bytes(map(self._role, call.operands)),
            tuple(operand.dtype for operand in call.operands),
            _pack(call.out_shape),
            definition.returns,
        )

    def _load(self, variant: Variant) -> ctypes.CDLL:
        if variant not in self._libraries:
            source = generate(self._definition, variant)
            self._libraries[variant] = _compiler.load(self._definition, source)
        return self._libraries[variant]

    def _divide(self, call: Call) -> _Work:
        divide = _divide_reduction if self._definition.is_reduction else _divide_elementwise
        return divide(self._definition, call)


def _pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"{len(words)}q", *words)


def _divide_elementwise(definition: Definition, call: Call) -> _Work:
    sees_order = "i" in definition.words or definition.uses_coordinates
    sees_order |= _compiler.reads_own_files(definition)  # Their macros may name `i`.
    loops = plan_loops(call, any_order=not sees_order)
    size = math.prod(call.shape)
    layout = [*raw_words(call), len(loops.kept), *axis_words(loops.kept), size]
    rank = None
    if definition.uses_coordinates:
        shape = indexer_shape(call, loops, reduce_dims=definition.reduce_dims)
        layout += shape
        rank = len(shape)
    slots = _slots(call, loops.kept[-1], loops.kept[-1])
    cycles = _guess_cycles(definition, call, loops.kept[-1])
    grain = _GRAIN if _guess_code_cycles(definition) < _CHEAP_CYCLES else 1
    return _Work(Variant(slots, rank, grain), layout, [(-(-size // grain), size * cycles)])


def _divide_reduction(definition: Definition, call: Call) -> _Work:
    loops = plan_loops(call)
    outputs, length = math.prod(call.out_shape), call.reduced_length
    run = length if _has_many_short_rows(call, loops) else 0
    across = not run and _runs_across(call, loops)
    inner = loops.kept[-1] if across else loops.reduced[-1]
    cycles = _guess_cycles(definition, call, inner)
    segment_length = _SEGMENT_ACROSS if across else _SEGMENT_ALONG
    segments = max(-(-length // segment_length), 1)
    columns = max(loops.kept[-1].size, 1)
    widest = _WIDEST_TILE if across else min(max(segment_length // max(length, 1), 1), _WIDEST_TILE)
    width = min(columns, widest)
    tiles_per_row = -(-columns // width)
    tiles = outputs // columns * tiles_per_row

    layout = raw_words(call)
    for axes in loops:
        layout += [len(axes), *axis_words(axes)]
    layout += [outputs, length, width, tiles_per_row, tiles, segment_length, segments]
    variant = Variant(_slots(call, inner, loops.kept[-1]), across=across, run=run)
    folding = tiles * segments, outputs * (length * cycles + 5)
    if segments == 1:
        return _Work(variant, layout, [folding])
    return _Work(variant, layout, [folding, (tiles, outputs * (segments + 5))], outputs * segments)


def _has_many_short_rows(call: Call, loops: Loops) -> bool:
    """Whether code for this very length repays its compile: a short loop is mostly overhead."""
    row = loops.reduced[-1]
    is_short = len(loops.reduced) == 1 and 1 < row.size <= _LONGEST_SHORT_ROW
    return is_short and loops.kept[-1].size >= _MANY_ROWS and not _count_scattered(call, row)


def _runs_across(call: Call, loops: Loops) -> bool:
    """Whether vectors should hold several outputs, rather than several terms of one."""
    kept, reduced = loops.kept[-1], loops.reduced[-1]
    if min(kept.size, reduced.size) < _FEWEST_LANES:
        return kept.size > reduced.size
    return _count_scattered(call, kept) < _count_scattered(call, reduced)


def _count_scattered(call: Call, axis: Axis) -> int:
    """Count the inputs whose neighbours on this axis are apart in memory."""
    arrays = [operand for operand in call.operands if operand.is_broadcast]
    return sum(
        abs(stride) > operand.dtype.itemsize and not operand.parameter.is_output
        for operand, stride in zip(arrays, axis.strides, strict=True)
    )


def _slots(call: Call, of_inputs: Axis, of_outputs: Axis) -> tuple[Slot, ...]:
    slots = []
    strides = zip(of_inputs.strides, of_outputs.strides, strict=True)
    for operand in call.operands:
        dtype = operand.dtype
        if operand.is_scalar:
            slots.append(Slot(dtype, is_scalar=True))
        elif operand.parameter.is_raw:
            is_packed = operand.value is None or operand.value.flags.c_contiguous
            slots.append(
                Slot(dtype, False, len(operand.shape), dtype.itemsize if is_packed else None)
            )
        else:
            stride = next(strides)[operand.parameter.is_output]
            slots.append(Slot(dtype, stride=stride if stride in (0, dtype.itemsize) else None))
    return tuple(slots)


def _guess_cycles(definition: Definition, call: Call, inner: Axis) -> float:
    """Guess an element's cost. It decides how many threads are used, and never a result."""
    traffic = sum(o.dtype.itemsize for o in call.operands if o.is_broadcast) / 32
    return (
        _guess_code_cycles(definition)
        + traffic
        + _count_scattered(call, inner)
        + 8 / (inner.size + 1)
    )


@functools.lru_cache(maxsize=64)
def _guess_code_cycles(definition: Definition) -> float:
    if not definition.words.isdisjoint(("for", "while", "goto")):
        return 1000
    cycles = 0.0
    for tokens in definition.tokens.values():
        for before, token in pairwise(tokens):
            is_call = token.text == "(" and before.kind == "name"
            cycles += 2 if token.text in ("[", "%") else 1 if is_call else 0.01
    return cycles
