"""What a translation knows so far: the names in scope, and the code that it has written."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from opsmith.kernels._definition import Definition
from opsmith.kernels._opencl import types
from opsmith.kernels._opencl.stream import Stream
from opsmith.kernels._opencl.types import Function, Number, Pointer, Type, Value

Meaning: TypeAlias = Value | Type | list[Function]

_QUALIFIERS = (
    *("const", "constexpr", "__constant__", "volatile", "register", "inline", "typename"),
    *("__device__", "__host__", "__forceinline__", "__noinline__", "__restrict__", "struct"),
)
_TYPE_WORDS = ("unsigned", "signed", "char", "short", "int", "long")
_REFUSED = (
    *("asm", "class", "delete", "dynamic_cast", "enum", "extern", "goto", "namespace"),
    *("new", "operator", "this", "throw", "try", "union", "virtual", "__shared__", "printf"),
    *("float16", "threadIdx", "blockIdx", "blockDim", "gridDim"),
)
_TYPES: dict[str, Type] = {
    "void": types.VOID,
    "bool": types.BOOL,
    "float": types.FLOAT,
    "double": types.DOUBLE,
    "size_t": types.ULONG,
    "ptrdiff_t": types.LONG,
    **{f"int{8 * size}_t": number for size, number in types.SIGNED.items()},
    **{f"uint{8 * size}_t": number for size, number in types.UNSIGNED.items()},
}
AUTO = types.Void("auto")


class Context:
    def __init__(self, definition: Definition, *, has_double: bool) -> None:
        self.definition = definition
        self.has_double = has_double
        self.stream = Stream(definition, "preamble", [])
        self.file_scope: dict[str, Meaning] = {**_TYPES, "auto": AUTO}
        self.scope = ChainMap(self.file_scope)
        self.lines: list[str] = []
        # File-level code, each piece after those that it uses.
        self.definitions: dict[object, str] = {}
        self._helpers: dict[tuple[Type, str, str], str] = {}
        self.assertions: list[str] = []
        self.can_fault = False

    @contextmanager
    def replaced(self, **attributes: Any) -> Iterator[None]:
        """Give attributes other values for a while."""
        before = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        yield
        vars(self).update(before)

    def emit(self, text: str, line: int | None = None) -> None:
        if line is not None:
            self.lines.append(f'#line {line} "{self.stream.label}"')
        self.lines.append(text)

    def define(self, result: Type, parameters: str, body: str) -> str:
        """Return the name of a function at file level, which is defined once."""
        name = self._helpers.setdefault((result, parameters, body), f"_os_f{len(self._helpers)}")
        self.definitions[name] = f"{types.spell(result, name)}({parameters}) {{ {body} }}"
        return name

    def declare(self, name: str, meaning: Meaning) -> None:
        if isinstance(self.scope.maps[0].get(name), Value):
            raise self.stream.error(f"'{name}' is declared twice")
        self.scope[name] = meaning

    def refuse_by_name(self) -> None:
        """Raise if the next word is C++ or CUDA that the subset lacks."""
        word = self.stream.peek()
        if word in _REFUSED and word not in self.scope:
            raise self.stream.unsupported(f"'{word}'")

    def skip_namespace(self) -> None:
        if self.stream.peek() in ("std", "thrust") and self.stream.peek(1) == "::":
            self.stream.position += 2

    def sees_type(self, ahead: int = 0) -> bool:
        stream = self.stream
        word = stream.peek(ahead + 2 if stream.peek(ahead) in ("std", "thrust") else ahead)
        if word == "decltype":
            return stream.peek(ahead + 5) != "ndim"
        is_complex = word == "complex" and word not in self.scope
        is_named = isinstance(self.scope.get(word), Type)
        return word in _QUALIFIERS + _TYPE_WORDS or is_named or is_complex

    def base_type(self) -> tuple[Type, bool]:
        """Parse a type up to its first `*` or name. Return it, and whether it is const."""
        stream = self.stream
        words: list[str] = []
        named: Type | None = None
        is_const = False
        while True:
            self.skip_namespace()
            self.refuse_by_name()
            meaning = self.scope.get(stream.peek())
            if qualifier := stream.accept(*_QUALIFIERS):
                is_const |= "const" in qualifier
            elif stream.peek() in _TYPE_WORDS:
                words.append(stream.next().text)
            elif named is None and not words and isinstance(meaning, Type):
                if meaning == types.DOUBLE and not self.has_double:
                    raise stream.error("this device has no double precision")
                stream.next()
                named = self._member_type(meaning)
            elif named is None and not words and stream.peek() == "decltype":
                named = self._member_type(self.declared().type)
            elif named is None and not words and stream.accept("complex"):
                stream.expect("<")
                part = self.type_name()
                if not isinstance(part, Number) or not part.is_float:
                    raise stream.unsupported(f"a complex number of {describe(part)}")
                stream.close_angle()
                named = self._member_type(types.Complex(part))
            elif named is not None and words:
                raise stream.unsupported(f"the type '{' '.join(words)} {types.spell(named)}'")
            elif named is not None or words:
                return named or _integer(words), is_const
            else:
                raise stream.unexpected("a type")

    def declared(self) -> Value:
        """Parse `decltype(name)`, and return the variable."""
        self.stream.expect("decltype")
        tokens = self.stream.bracketed("(")
        value = self.scope.get(tokens[0].text) if len(tokens) == 1 else None
        if not isinstance(value, Value):
            raise self.stream.unsupported("'decltype' of anything but a variable")
        return value

    def _member_type(self, owner: Type) -> Type:
        """Parse the `::name` after a type, if there is one."""
        name = self.stream.name() if self.stream.accept("::") else ""
        if isinstance(owner, types.Object) and name == "index_t":
            return types.LONG
        if isinstance(owner, types.Complex) and name == "value_type":
            return owner.part
        if name or isinstance(owner, types.Object):
            raise self.stream.unsupported(f"the type {name or 'itself'} of {describe(owner)}")
        return owner

    def pointer_to(self, base: Type, is_const: bool) -> tuple[Type, bool]:
        """Parse the `*` after a base type, if there is one."""
        if not self.stream.accept("*"):
            return base, is_const
        pointer, is_const = Pointer(base, is_const), False
        while qualifier := self.stream.accept(*_QUALIFIERS):
            is_const |= qualifier == "const"
        if self.stream.peek() == "*":
            raise self.stream.unsupported("a pointer to a pointer")
        return pointer, is_const

    def type_name(self) -> Type:
        return self.pointer_to(*self.base_type())[0]

    def number(self, value: Value) -> Number:
        if not isinstance(value.type, Number):
            raise self.stream.unsupported(f"using {describe(value.type)} as a number")
        return value.type


def describe(type: Type) -> str:
    if isinstance(type, types.Object):
        return f"the {'raw array' if type.raw else 'indexer'} {type.name}"
    if isinstance(type, types.Complex):
        return f"complex<{type.part.name}>"
    if isinstance(type, Pointer | types.ArrayOf):
        return "a pointer" if isinstance(type, Pointer) else "an array"
    return f"the struct {type.name[:-1]}" if isinstance(type, types.Struct) else type.name


def _integer(words: list[str]) -> Number:
    size = 1 if "char" in words else 2 if "short" in words else 8 if "long" in words else 4
    return (types.UNSIGNED if "unsigned" in words else types.SIGNED)[size]
