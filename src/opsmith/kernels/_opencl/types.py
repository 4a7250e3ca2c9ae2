"""The types of the subset, and translated expressions."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from opsmith.kernels._definition import DType
from opsmith.kernels._tokens import Token


@dataclass(frozen=True)
class Number:
    name: str
    size: int

    @property
    def is_float(self) -> bool:
        return self.name in ("float", "double")


@dataclass(frozen=True)
class Complex:
    part: Number

    @property
    def name(self) -> str:
        return f"{self.part.name}2"


@dataclass(frozen=True)
class Pointer:
    target: "Type"
    is_const: bool = False
    space: str = ""  # Unknown until the pointer is given a value.


@dataclass(frozen=True)
class ArrayOf:
    target: "Type"
    length: str


@dataclass(frozen=True, eq=False)
class Function:
    """Kept as tokens, and translated anew for each set of argument types."""

    name: str
    template: list[str]
    result: list[Token]
    parameters: list[list[Token]]
    body: list[Token]  # A constructor's begins with its initialisers.


@dataclass(frozen=True, eq=False)
class Struct:
    name: str
    fields: dict[str, "Type"] = field(default_factory=dict)
    constructors: list[Function] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Object:
    """An indexer or a raw array: it has members, and is no value."""

    name: str
    members: dict[str, "Value"]  # A method's name ends with "()".
    raw: "Raw | None" = None


class Raw(NamedTuple):
    number: int  # Among the parameters.
    dtype: DType
    rank: int
    is_output: bool
    layout: str  # Points to its size, then its shape and its strides.
    is_packed: bool = True


@dataclass(frozen=True)
class Void:
    name: str = "void"


Type: TypeAlias = Number | Complex | Pointer | ArrayOf | Struct | Object | Void


class Value(NamedTuple):
    text: str
    type: Type
    space: str = ""  # The address space of an lvalue.
    is_const: bool = False
    is_literal: bool = False  # Whether it is known at compile time.
    # For a raw float16 or bool, which is converted as it is read or written: "half" or "uchar".
    stored_as: str = ""
    address: str = ""
    is_copy: bool = False  # Of a broadcast array's element, whose neighbours are out of reach.


VOID = Void()
BOOL, CHAR, UCHAR = Number("bool", 1), Number("char", 1), Number("uchar", 1)
SHORT, USHORT = Number("short", 2), Number("ushort", 2)
INT, UINT, LONG, ULONG = Number("int", 4), Number("uint", 4), Number("long", 8), Number("ulong", 8)
FLOAT, DOUBLE = Number("float", 4), Number("double", 8)
SIGNED = {1: CHAR, 2: SHORT, 4: INT, 8: LONG}
UNSIGNED = {1: UCHAR, 2: USHORT, 4: UINT, 8: ULONG}
_BY_RANK = (INT, UINT, LONG, ULONG, FLOAT, DOUBLE)


def computed(dtype: DType) -> Number | Complex:
    """Return the type in which code sees an element."""
    if dtype.kind == "c":
        return Complex(DOUBLE if dtype.itemsize == 16 else FLOAT)
    if dtype.kind == "f":
        return DOUBLE if dtype.itemsize == 8 else FLOAT
    return (
        BOOL if dtype.kind == "b" else (SIGNED if dtype.kind == "i" else UNSIGNED)[dtype.itemsize]
    )


def stored(dtype: DType) -> str:
    return {"e": "half", "?": "uchar"}.get(dtype.char) or computed(dtype).name


def common(*numbers: Number) -> Number:
    """Return the type of the numbers' sum."""
    return _BY_RANK[max(_BY_RANK.index(n) if n in _BY_RANK else 0 for n in numbers)]


def real(*numbers: Number) -> Number:
    """Return the type in which a maths function works."""
    return FLOAT if common(*numbers) == FLOAT else DOUBLE


def spell(type: Type, name: str = "") -> str:
    """Return the OpenCL declaration of a name, or without one the type alone."""
    if isinstance(type, ArrayOf):
        return spell(type.target, f"{name}[{type.length}]")
    if isinstance(type, Pointer):
        return f"__{type.space} {spell(type.target)}* {name}".strip()
    return f"{type.name} {name}".strip()


def size_bound(type: Type) -> int:
    """Return at least the bytes of a number or a struct of numbers."""
    if isinstance(type, Struct):
        return sum(-(-size_bound(member) // 16) * 16 for member in type.fields.values())
    if isinstance(type, ArrayOf):
        return int(type.length) * size_bound(type.target)
    return type.size if isinstance(type, Number) else 16


def own_name(name: str) -> str:
    """Return a user's name in a form that no OpenCL keyword, function or macro has."""
    return f"{name}_"
