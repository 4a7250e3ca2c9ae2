"""File-level code: constants, structs and functions.

A function is translated when it is called, once for each set of argument types. That one rule gives
templates, overloads, and pointers to either address space.
"""

from collections import ChainMap
from typing import NamedTuple

from opsmith.kernels._definition import Definition
from opsmith.kernels._opencl import memory
from opsmith.kernels._opencl.context import AUTO, Meaning, describe
from opsmith.kernels._opencl.statements import Statements
from opsmith.kernels._opencl.stream import Stream, split_commas
from opsmith.kernels._opencl.types import (
    VOID,
    ArrayOf,
    Complex,
    Function,
    Number,
    Object,
    Pointer,
    Struct,
    Type,
    Value,
    own_name,
    spell,
)
from opsmith.kernels._tokens import Token


class _Parameter(NamedTuple):
    name: str
    type: Type
    is_const: bool
    is_reference: bool


class _Match(NamedTuple):
    function: Function
    template: dict[str, Meaning]
    parameters: list[_Parameter]


class Translator(Statements):
    def __init__(self, definition: Definition, *, has_double: bool) -> None:
        super().__init__(definition, has_double=has_double)
        self._preamble = self.stream
        # The name and result type of each translation, or None while it is being made.
        self._instances: dict[object, tuple[str, Type] | None] = {}

    def preamble(self, stream: Stream) -> None:
        self.stream = self._preamble = stream
        while stream.peek():
            self.refuse_by_name()
            if stream.accept(";", "static") or self.alias():
                continue
            template = self._template_header()
            if stream.peek() == "struct" and stream.peek(2) in ("{", ":"):
                if template:
                    raise stream.unsupported("a template struct")
                self._struct()
            elif self._sees_function():
                if function := self._function(template):
                    overloads = self.file_scope.get(function.name)
                    self.declare(
                        function.name,
                        [*(overloads if isinstance(overloads, list) else []), function],
                    )
            else:
                self._constants()

    def call_own(
        self, overloads: list[Function], explicit: list[Type], arguments: list[Value]
    ) -> Value:
        for argument in arguments:
            if isinstance(argument.type, Object):
                raise self.stream.unsupported(f"passing {describe(argument.type)} to a function")
        match = self._choose(overloads, explicit, arguments)
        passed = []
        for parameter, argument in zip(match.parameters, arguments, strict=True):
            if not parameter.is_reference:
                passed.append(self.convert(argument, parameter.type))
            elif argument.type == parameter.type and not argument.is_const:
                passed.append(memory.address_of(self, argument))
            else:
                raise self.stream.error(f"the reference {parameter.name} cannot take its argument")
        key = (match.function, *match.template.values(), *(value.type for value in passed))
        if key not in self._instances:
            self._instances[key] = None
            name = f"{own_name(match.function.name)}{len(self._instances)}"
            self._instances[key] = name, self._instantiate(name, match, passed)
        if (instance := self._instances[key]) is None:
            raise self.stream.unsupported("recursion")
        return Value(
            f"{instance[0]}({', '.join(['_os_state', *(v.text for v in passed)])})", instance[1]
        )

    def fits_exactly(self, function: Function, arguments: list[Value]) -> bool:
        if len(function.parameters) != len(arguments):
            return False
        pairs = zip(self._match(function, [], arguments).parameters, arguments, strict=True)
        return not any(_distance(parameter.type, argument) for parameter, argument in pairs)

    def _template_header(self) -> list[str]:
        stream = self.stream
        names: list[str] = []
        if stream.accept("template"):
            stream.expect("<")
            while not names or stream.accept(","):
                if not stream.accept("typename", "class"):
                    raise stream.unsupported("a template parameter that is not a type")
                names.append(stream.name())
            stream.expect(">")
        return names

    def _sees_function(self) -> bool:
        ahead = 0
        while self.stream.peek(ahead) not in ("(", "=", ";", "[", "{", ""):
            if self.stream.peek(ahead) == "operator":
                raise self.stream.unsupported("operator overloading")
            ahead += 1
        return self.stream.peek(ahead) == "("

    def _function(self, template: list[str]) -> Function | None:
        """Parse a definition, or skip a prototype."""
        stream = self.stream
        head: list[Token] = []
        while stream.peek() != "(":
            head += [] if stream.accept("static", "explicit") else [stream.next()]
        if not head:
            raise stream.unexpected("a declaration")
        parameters = split_commas(stream.bracketed("("))
        if [[token.text for token in parameter] for parameter in parameters] == [["void"]]:
            parameters = []
        if stream.accept(";"):
            return None
        start = stream.position
        while stream.accept(":", ","):
            stream.name()
            stream.bracketed("{" if stream.peek() == "{" else "(")
        stream.accept("const")
        stream.bracketed("{")
        body = stream.tokens[start : stream.position]
        return Function(head[-1].text, template, head[:-1], parameters, body)

    def _constants(self) -> None:
        with self.replaced(lines=[]):
            before = set(self.file_scope)
            self.declaration("constant")
            for name in self.file_scope.keys() - before:
                if isinstance(value := self.file_scope[name], Value):
                    self.file_scope[name] = value._replace(is_const=True)
            self.definitions[self.stream.position] = "\n".join(self.lines)

    def _struct(self) -> None:
        stream = self.stream
        stream.expect("struct")
        name = stream.name()
        struct = Struct(own_name(name))
        self.declare(name, struct)
        if not stream.accept("{"):
            raise stream.unsupported("inheritance")
        while not stream.accept("}"):
            if stream.accept(";"):
                continue
            if not self._sees_function():
                self._fields(struct)
            elif (function := self._function([])) and function.name == name:
                struct.constructors.append(function)
            else:
                stream.position -= 1
                raise stream.unsupported("a member function")
        fields = " ".join(f"{spell(type, own_name(n))};" for n, type in struct.fields.items())
        self.definitions[struct] = f"typedef struct {{ {fields} }} {struct.name};"

    def _fields(self, struct: Struct) -> None:
        stream = self.stream
        type, _ = self.base_type()
        if isinstance(type, Struct) and type.constructors:
            raise stream.unsupported("a member that has a constructor")
        while True:
            if stream.peek() in ("*", "&"):
                raise stream.unsupported("a pointer in a struct")
            name = stream.name()
            struct.fields[name] = member = self.array_of(type)
            while isinstance(member, ArrayOf):
                if not member.length.isdigit():
                    raise stream.unsupported("a member array whose length is not a plain number")
                member = member.target
            if stream.peek() in ("=", "{", ":"):
                raise stream.unsupported("a default value or a bit field in a struct")
            if not stream.accept(","):
                return stream.expect(";")

    def _choose(
        self, overloads: list[Function], explicit: list[Type], arguments: list[Value]
    ) -> _Match:
        """Pick the overload that is at least as close as every other on every argument."""
        ranked = []
        for function in overloads:
            if any(token.text == "=" for tokens in function.parameters for token in tokens):
                raise self.stream.unsupported(f"a default argument, as {function.name} has,")
            if len(function.parameters) == len(arguments) and _may_deduce(function, arguments):
                match = self._match(function, explicit, arguments)
                pairs = zip(match.parameters, arguments, strict=True)
                ranked.append(([_distance(p.type, a) for p, a in pairs], match))
        best = [
            match
            for distances, match in ranked
            if all(a <= b for other, _ in ranked for a, b in zip(distances, other, strict=True))
        ]
        best = [match for match in best if not match.function.template] or best
        # `complex<U>` is more specialised than `U`.
        best = [
            match for match in best if any(map(_names_complex, match.function.parameters))
        ] or best
        if len(best) != 1:
            given = ", ".join(describe(argument.type) for argument in arguments)
            raise self.stream.error(f"no single {overloads[0].name} takes ({given})")
        return best[0]

    def _match(self, function: Function, explicit: list[Type], arguments: list[Value]) -> _Match:
        template: dict[str, Meaning] = dict(zip(function.template, explicit, strict=False))
        deduced: dict[str, Type] = {}
        for tokens, argument in zip(function.parameters, arguments, strict=True):
            words = {token.text for token in tokens}
            type = memory.decay(argument).type
            if isinstance(type, Pointer) and words & {"*", "["}:
                type = type.target
            if isinstance(type, Complex) and "complex" in words:
                type = type.part
            for name in words.intersection(function.template) - template.keys():
                if deduced.setdefault(name, type) != type:
                    raise self.stream.error(f"{function.name} gets two types for {name}")
        template.update(deduced)
        for name in function.template:
            if name not in template:
                raise self.stream.error(f"{function.name} gets no type for {name}")
        with self.replaced(scope=ChainMap(template, self.file_scope)):
            parameters = [self._parameter(*pair) for pair in enumerate(function.parameters)]
        parameters = [
            p._replace(is_reference=False) if p.is_const and not memory.may_change(a, p.type) else p
            for p, a in zip(parameters, arguments, strict=True)
        ]
        return _Match(function, template, parameters)

    def _parameter(self, number: int, tokens: list[Token]) -> _Parameter:
        with self.replaced(stream=self._preamble.over(tokens)):
            type, is_const = self.pointer_to(*self.base_type())
            is_reference = bool(self.stream.accept("&"))
            name = self.stream.name() if self.stream.peek() else f"_os_unnamed{number}"
            if isinstance(array := self.array_of(type), ArrayOf):
                type, is_const = Pointer(array.target, is_const), False
            return _Parameter(name, type, is_const, is_reference)

    def _instantiate(self, name: str, match: _Match, passed: list[Value]) -> Type:
        """Define the function for these arguments, and return its result's type."""
        function = match.function
        scope = ChainMap[str, Meaning]({}, match.template, self.file_scope)
        declarations = ["_os_State* _os_state"]
        for parameter, value in zip(match.parameters, passed, strict=True):
            variable = Value(own_name(parameter.name), value.type, "private", parameter.is_const)
            declarations.append(spell(value.type, variable.text))
            if parameter.is_reference:
                variable = memory.dereference(self, variable)._replace(is_const=parameter.is_const)
            scope[parameter.name] = variable
        body = self._preamble.over(function.body)
        with self.replaced(
            scope=scope, stream=body, lines=[], result_type=VOID, bare_return="return;"
        ):
            if isinstance(struct := self.file_scope[function.name], Struct):
                self._constructor(struct)
            else:
                with self.replaced(stream=body.over(function.result)):
                    self.result_type = self.type_name()
                    if self.stream.peek() or isinstance(self.result_type, Pointer):
                        raise self.stream.unsupported("returning a pointer or a reference")
                self.statement()
            result = VOID if self.result_type == AUTO else self.result_type
            head = f"{spell(result, name)}({', '.join(declarations)}) {{"
            self.definitions[name] = "\n".join([head, *self.lines, "}"])
        return result

    def _constructor(self, struct: Struct) -> None:
        fields: dict[str, Meaning] = {
            name: Value(f"_os_self.{own_name(name)}", type, "private")
            for name, type in struct.fields.items()
        }
        self.scope.maps.insert(1, fields)
        self.emit(f"{struct.name} _os_self;")
        initialisers = {}
        while self.stream.accept(":", ","):
            name = self.stream.name()
            if not isinstance(struct.fields.get(name), Number | Complex | Struct):
                raise self.stream.unsupported(f"the initialiser of {name}")
            initialisers[name] = self.construct(struct.fields[name]).text
        for name in filter(initialisers.__contains__, struct.fields):
            self.emit(f"_os_self.{own_name(name)} = {initialisers[name]};")
        self.bare_return = "return _os_self;"
        self.statement()
        self.emit(self.bare_return)
        self.result_type = struct


def _names_complex(parameter: list[Token]) -> bool:
    return any(token.text == "complex" for token in parameter)


def _may_deduce(function: Function, arguments: list[Value]) -> bool:
    """False if a real number meets a parameter such as `complex<U>`."""
    return not any(
        _names_complex(tokens)
        and isinstance(argument.type, Number)
        and any(token.text in function.template for token in tokens)
        for tokens, argument in zip(function.parameters, arguments, strict=True)
    )


def _distance(wanted: Type, argument: Value) -> int:
    """Rank a conversion as C++ does: none, a promotion, another of numbers, or anything else."""
    given = memory.decay(argument).type
    if isinstance(wanted, Pointer) and isinstance(given, Pointer):
        return 0 if wanted.target == given.target else 3
    if not (isinstance(wanted, Number) and isinstance(given, Number)):
        return 0 if wanted == given else 3
    promoted = "double" if given.is_float else "int" if given.size < 4 else ""
    return 0 if wanted == given else 1 if wanted.name == promoted else 2
