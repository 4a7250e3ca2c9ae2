"""Each declared operator's clean cases: what its awkward ones are made from, and held against."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from opsmith._core.declaration import Operator, list_operators
from opsmith._core.described import Described

from ..._cases import Case, Options, Shape
from ..._catalogue import OPERATORS
from ..._catalogue.calls import call_spec, list_operands
from ..._selection import case_builder, make_case
from ..._worker import numpy_binary, numpy_operators
from ..._worker.templates import resolve_arguments
from ..._worker.wire import Array

SUITE = "cliffs"
COTANGENT = "grad"

_SIZE = 280**2  # No power of two, whose strides would be a cliff of the cache's.
_MATRIX, _ROW = (280, 280), (_SIZE,)
_IMAGE, _BATCH = (1, 32, 48, 48), (4, 32, 24, 24)


def _at(*shapes: Shape, **options: Any) -> tuple[tuple[Shape, ...], Options]:
    return shapes, options


# A case for each of an operator's methods. One that is not here runs at the catalogue's shapes.
_CHOSEN = {
    "attention": [_at((2, 4, 96, 32), (2, 4, 96, 32)), _at((2, 8, 1, 64), (2, 2, 384, 64))],
    "batch_dot": [_at((8, 96, 64), (8, 64, 96))],
    "batch_norm": [_at(_BATCH), _at(_BATCH, training=True)],
    "convolution": [
        _at(_IMAGE, (32, 32, 3, 3), pad=1),
        _at(_IMAGE, (32, 32, 1, 1)),
        _at(_IMAGE, (32, 1, 3, 3), pad=1),
    ],
    "deconvolution": [_at((1, 32, 24, 24), (32, 32, 4, 4), stride=2, pad=1)],
    "embedding": [_at((16, 24), (400, 200))],
    "fully_connected": [_at((1, 384), (280, 384)), _at((72, 384), (280, 384))],
    "group_norm": [_at(_BATCH, num_groups=8)],
    "norm": [_at(_BATCH, axis=-1), _at(_BATCH, axis=1)],
    "one_hot": [_at((24, 40), depth=80)],
    "pick": [_at((8000, 10))],
    "pooling": [
        _at(_BATCH, pool_type="max", kernel=(3, 3), stride=2, pad=1),
        _at(_BATCH, pool_type="avg"),
    ],
    "topk": [_at(_MATRIX), _at(_ROW)],
}


@dataclass(frozen=True)
class Binary:
    """The catalogue has no binary operators. Their codes are uint8, as `np.packbits` makes them."""

    shapes: tuple[Shape, ...]
    dtype: str
    reference: Callable[..., list[Array]]
    options: Options = field(default_factory=dict)
    is_packed: bool = False  # It takes only PackedBits, which have one layout.


def _signs(numbers: Array) -> Array:
    return numpy_binary.float_signs(numbers, 0)


def _convolve(x: Array, weight: Array, pad: int) -> list[Array]:
    return [numpy_operators.convolution(_signs(x), _signs(weight), pad=pad).astype(np.int32)]


_CODES = (2400, 32)
BINARY = {
    "binary.binarize": Binary((_MATRIX,), "float32", lambda x: [x >= 0]),
    "binary.pack": Binary((_MATRIX,), "float32", lambda x: [np.packbits(x >= 0, -1)]),
    "binary.unpack": Binary(
        ((300, 32),), "uint8", lambda bits: [numpy_binary.unpack(bits)], is_packed=True
    ),
    "binary.xnor": Binary(
        (_CODES, _CODES), "uint8", lambda a, b, nbits: [~(a ^ b)], {"nbits": 256}, is_packed=True
    ),
    "binary.popcount": Binary(
        (_CODES,),
        "uint8",
        lambda bits, nbits: [2 * np.bitwise_count(bits).sum(-1, np.int32) - nbits],
        {"nbits": 256},
        is_packed=True,
    ),
    "binary.dense": Binary(
        ((72, 384), (280, 384)),
        "float32",
        lambda x, weight: [(_signs(x) @ _signs(weight).T).astype(np.int32)],
    ),
    "binary.convolution": Binary((_IMAGE, (32, 32, 3, 3)), "float32", _convolve, {"pad": 1}),
    "binary.hamming": Binary(
        ((16, 32), _CODES),
        "uint8",
        lambda a, b: [numpy_binary.hamming(a, numpy_binary.as_columns(b))],
    ),
    "binary.search": Binary(
        ((4, 32), (8000, 32)),
        "uint8",
        lambda a, codes, k: list(numpy_binary.search(a, numpy_binary.as_columns(codes), k)),
        {"k": 10},
    ),
}


@cache
def declared_operators() -> dict[str, Operator]:
    """Return opsmith's operators, by the names that their cases have."""
    found = {}
    for package in ("npx", "binary"):
        module = import_module(f"opsmith.{package}")
        for record in list_operators():
            if getattr(module, record.name, None) is record.function:
                name = f"{package}.{record.name}"
                found[name if name in OPERATORS or package == "binary" else record.name] = record
    return found


def clean_cases() -> Iterator[Case]:
    for name, record in declared_operators().items():
        for case in _forward_cases(name):
            for mode in ("forward", "backward") if record.differentiable else ("forward",):
                yield replace(case, suite=SUITE, mode=mode)


def _forward_cases(name: str) -> list[Case]:
    if binary := BINARY.get(name):
        return [Case(SUITE, name, binary.shapes, binary.options, binary.dtype, category="binary")]
    operator = OPERATORS[name]
    chosen = _CHOSEN.get(name) or [_at(*case_builder.shapes_of_size(operator, _SIZE))]
    kinds = operator.options["act_type"].choices if "act_type" in operator.options else [None]
    return [
        make_case(name, shapes, **options, **({"act_type": kind} if kind else {}))
        for shapes, options in chosen
        for kind in kinds
    ]


class Slot(NamedTuple):
    """One of a case's input arrays."""

    name: str
    shape: Shape
    dtype: str


def list_slots(case: Case) -> list[Slot]:
    """Return the operands, without a cotangent."""
    names = declared_operators()[case.operator].signature.names
    if case.operator in BINARY:
        return [Slot(names[at], shape, case.dtype) for at, shape in enumerate(case.shapes)]
    operands = enumerate(list_operands(case))
    return [Slot(names[at], each.shape(case), each.dtype(case)) for at, each in operands]


def cotangent_slot(case: Case) -> Slot:
    """It has the shape of the first result, which the operator describes without computing it."""
    operands = [Described(slot.shape, slot.dtype) for slot in list_slots(case)]
    args, kwargs = resolve_arguments(call_spec(case), operands)
    result = declared_operators()[case.operator].function(*args, **kwargs)
    first = result[0] if isinstance(result, tuple | list) else result
    return Slot(COTANGENT, first.shape, case.dtype)
