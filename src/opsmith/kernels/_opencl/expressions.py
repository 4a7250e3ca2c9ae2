"""Expressions: each is parsed, given a type and rewritten in one pass."""

import re
from abc import ABC, abstractmethod

from opsmith.kernels._opencl import builtins, complex_numbers, division, memory, types
from opsmith.kernels._opencl.context import AUTO, Context, describe
from opsmith.kernels._opencl.types import (
    BOOL,
    INT,
    ArrayOf,
    Complex,
    Function,
    Number,
    Object,
    Pointer,
    Struct,
    Type,
    Value,
    common,
    own_name,
    spell,
)

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_GIVE_BOOL = ("||", "&&", "==", "!=", "<", ">", "<=", ">=")
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=")
_SPELLED_OUT = {"and": "&&", "or": "||", "not": "!", "xor": "^"}
_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_INTEGER = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9][0-9]*)(u?l{0,2}|l{1,2}u)")
_FLOAT = re.compile(r"((\d+\.\d*|\.\d+)(e[-+]?\d+)?|\d+e[-+]?\d+|0x[0-9a-f.]+p[-+]?\d+)f?")


class Expressions(Context, ABC):
    _fills_arguments = False  # Within a built-in call that writes one value through a pointer.

    @abstractmethod
    def call_own(
        self, overloads: list[Function], explicit: list[Type], arguments: list[Value]
    ) -> Value:
        """Translate a call of the preamble's function or constructor."""

    @abstractmethod
    def fits_exactly(self, function: Function, arguments: list[Value]) -> bool:
        """Whether a function that is no template takes the arguments without a conversion."""

    def expression(self) -> Value:
        value = self.assignment()
        while self.stream.accept(","):
            last = self.assignment()
            value = Value(f"{value.text}, {last.text}", last.type)
        return value

    def assignment(self) -> Value:
        target = self._binary(0)
        if self.stream.accept("?"):
            return self._conditional(target)
        if operator := self.stream.accept(*_ASSIGNMENTS):
            value = self.initialiser(target.type) if operator == "=" else self.assignment()
            return self._assign(target, operator, value)
        return target

    def initialiser(self, type: Type) -> Value:
        """Parse an expression or a braced list that gives a value of this type."""
        return self.construct(type) if self.stream.peek() == "{" else self.assignment()

    def construct(self, type: Type) -> Value:
        """Parse the `(...)` or `{...}` that makes a value of this type."""
        stream = self.stream
        if (stream.peek(), stream.peek(1)) == ("(", "{"):
            stream.next()
            value = self.construct(type)
            stream.expect(")")
            return value
        return self.make(
            type, self._arguments("{", "}") if stream.peek() == "{" else self._arguments()
        )

    def make(self, type: Type, arguments: list[Value]) -> Value:
        if isinstance(type, Complex):
            return complex_numbers.make(self, type, arguments)
        if not isinstance(type, Struct):
            if len(arguments) > 1:
                raise self.stream.error(f"{describe(type)} is made from one value")
            return self.convert(
                arguments[0] if arguments else Value("0", INT, is_literal=True), type
            )
        if len(arguments) == 1 and arguments[0].type == type:
            return Value(arguments[0].text, type)
        if type.constructors:
            return self.call_own(type.constructors, [], arguments)
        if len(arguments) > len(type.fields):
            raise self.stream.error(f"{describe(type)} has only {len(type.fields)} members")
        return Value(f"(({type.name}){{{', '.join(a.text for a in arguments) or 0}}})", type)

    def convert(self, value: Value, type: Type) -> Value:
        """Return the value as an rvalue of the type. A pointer keeps its address space."""
        if type == AUTO:
            type = memory.decay(value).type
        if isinstance(type, Complex):
            return self.make(type, [value])
        if isinstance(value.type, Complex) and type == BOOL:
            return complex_numbers.truth(self, value)
        if isinstance(type, Struct):
            if value.type != type and not type.constructors:
                raise self.stream.error(f"{describe(value.type)} is not {describe(type)}")
            return self.make(type, [value])
        if isinstance(type, Pointer):
            given = memory.decay(value).type
            if not isinstance(given, Pointer):
                raise self.stream.unsupported(f"making a pointer from {describe(given)}")
            target = given.target if type.target == AUTO else type.target
            type = Pointer(target, type.is_const, given.space)
        elif type != types.VOID:
            self.number(value)
        is_same = type == value.type
        text = f"({value.text})" if is_same else f"(({spell(type)})({value.text}))"
        return Value(text, type, is_literal=value.is_literal)

    def condition(self, value: Value) -> str:
        # OpenCL refuses a float before `?`.
        return value.text if value.type == BOOL else self.convert(value, BOOL).text

    def _assign(self, target: Value, operator: str, value: Value) -> Value:
        self._check_writable(target)
        if operator != "=" and complex_numbers.are_among(target, value):
            return complex_numbers.update(self, target, operator[:-1], value)
        if operator in ("/=", "%=") and division.may_fault(self, target, value):
            return division.divide_into(self, target, operator[0], value)
        if target.stored_as:
            return memory.assign_converted(self, target, operator, value)
        if operator != "=" or isinstance(target.type, Number):
            self.number(value)
            if not isinstance(target.type, Pointer):
                self.number(target)
        else:
            value = self.convert(value, target.type)
            if value.type != target.type:
                raise self.stream.unsupported("a pointer to both an argument and a local")
        return Value(f"{target.text} {operator} {value.text}", target.type)

    def _check_writable(self, target: Value) -> None:
        if target.is_const:
            raise self.stream.error("assignment of a read-only value; inputs are const")
        if not target.space or isinstance(target.type, ArrayOf):
            raise self.stream.error("the target of the assignment is not a variable")

    def _conditional(self, test: Value) -> Value:
        first = memory.decay(self.expression())
        self.stream.expect(":")
        second = memory.decay(self.assignment())
        type = first.type
        if complex_numbers.are_among(first, second):
            type = first.type if isinstance(first.type, Complex) else second.type
            first, second = self.convert(first, type), self.convert(second, type)
        elif type != second.type:
            type = common(self.number(first), self.number(second))
        is_literal = test.is_literal and first.is_literal and second.is_literal
        text = f"{self.condition(test)} ? {first.text} : {second.text}"
        return Value(text, type, is_literal=is_literal)

    def _binary(self, lowest: int) -> Value:
        left = self._unary()
        while True:
            operator = _SPELLED_OUT.get(self.stream.peek(), self.stream.peek())
            if _PRECEDENCE.get(operator, -1) < lowest:
                return left
            self.stream.next()
            right = self._binary(_PRECEDENCE[operator] + 1)
            if complex_numbers.are_among(left, right):
                if operator not in ("&&", "||"):
                    left = complex_numbers.binary(self, left, operator, right)
                    continue
                left, right = self.convert(left, BOOL), self.convert(right, BOOL)
            type = self._result_type(operator, memory.decay(left), memory.decay(right))
            if operator in ("/", "%") and division.may_fault(self, left, right):
                left = division.divide(self, left, operator, right)
                continue
            is_literal = left.is_literal and right.is_literal
            left = Value(f"{left.text} {operator} {right.text}", type, is_literal=is_literal)

    def _result_type(self, operator: str, left: Value, right: Value) -> Type:
        if isinstance(left.type, Pointer) and isinstance(right.type, Pointer):
            return BOOL if operator in _GIVE_BOOL else types.LONG
        if isinstance(left.type, Pointer) and operator in ("+", "-"):
            return left.type
        first, second = self.number(left), self.number(right)
        if operator in _GIVE_BOOL:
            return BOOL
        return common(first) if operator in ("<<", ">>") else common(first, second)

    def _unary(self) -> Value:
        stream = self.stream
        if operator := stream.accept("+", "-", "~", "!", "not"):
            value = self._unary()
            if isinstance(value.type, Complex) and operator != "~":
                if operator in "+-":
                    return Value(f"({operator}{value.text})", value.type)
                value = self.convert(value, BOOL)
            number = common(self.number(value))
            operator = _SPELLED_OUT.get(operator, operator)
            type = BOOL if operator == "!" else number
            return Value(f"({operator}{value.text})", type, is_literal=value.is_literal)
        if operator := stream.accept("++", "--"):
            value = self._assign(self._unary(), f"{operator[0]}=", Value("1", INT))
            return Value(f"({value.text})", value.type)
        if stream.accept("*"):
            return memory.dereference(self, self._unary())
        if stream.accept("&"):
            value = self._unary()
            if value.is_copy and not self._fills_arguments:
                raise stream.unsupported("the address of a non-raw array's element")
            return memory.address_of(self, value)
        if stream.accept("sizeof"):
            measured = self._cast_type()
            text = self._unary().text if measured is None else spell(measured)
            return Value(f"((ulong)sizeof({text}))", types.ULONG, is_literal=True)
        if (cast := self._cast_type()) is not None:
            return self.convert(self._unary(), cast)
        return self._postfix(self._primary())

    def _cast_type(self) -> Type | None:
        """Parse `(type)`, if that comes next."""
        start = self.stream.position
        if self.stream.peek() == "(" and self.sees_type(1):
            self.stream.next()
            type = self.type_name()
            if self.stream.accept(")"):
                return type
        self.stream.position = start
        return None

    def _postfix(self, value: Value) -> Value:
        stream = self.stream
        while operator := stream.accept("[", ".", "->", "++", "--"):
            if operator == "[":
                index = self.expression()
                value = memory.subscript(self, value, index)
                stream.expect("]")
            elif operator in (".", "->"):
                value = self._member(value if operator == "." else memory.dereference(self, value))
            elif value.stored_as:
                raise stream.unsupported(f"'{operator}' after a raw float16 or bool")
            else:
                self._check_writable(value)
                value = Value(f"({value.text}{operator})", value.type)
        return value

    def _member(self, owner: Value) -> Value:
        stream = self.stream
        name = stream.name()
        if isinstance(owner.type, Complex):
            if arguments := self._arguments():
                self._check_writable(owner)
            return complex_numbers.part(self, owner, name, arguments)
        if stream.peek() == "(":
            name += f"({'...' if stream.bracketed('(') else ''})"
        if isinstance(owner.type, Struct) and name in owner.type.fields:
            text = f"{owner.text}.{own_name(name)}"
            return Value(text, owner.type.fields[name], owner.space, owner.is_const)
        if isinstance(owner.type, Object) and name in owner.type.members:
            return owner.type.members[name]
        raise stream.error(f"{describe(owner.type)} has no member '{name}'")

    def _primary(self) -> Value:
        stream = self.stream
        if stream.accept("("):
            value = self.expression()
            stream.expect(")")
            return value._replace(text=f"({value.text})")
        if stream.accept(*_CASTS):
            stream.expect("<")
            type = self.type_name()
            if stream.peek() == "&":
                raise stream.unsupported("a cast to a reference")
            stream.close_angle()
            return self.construct(type)
        if self.sees_type():
            return self.construct(self.base_type()[0])
        if stream.peek() == "decltype":
            owner = self.declared()
            stream.expect("::")
            return self._member(owner)
        self.skip_namespace()
        self.refuse_by_name()
        if stream.peek() == "[":
            raise stream.unsupported("a lambda")
        if stream.peek().isidentifier():
            return self._named()
        if not stream.peek() or stream.tokens[stream.position].kind == "symbol":
            raise stream.unexpected("an expression")
        value = self._literal(stream.peek())
        stream.next()
        return value

    def _literal(self, text: str) -> Value:
        if text.startswith("'"):
            return Value(text, types.CHAR, is_literal=True)
        if _FLOAT.fullmatch(text.lower()):
            return Value(text, types.FLOAT if text[-1] in "fF" else types.DOUBLE, is_literal=True)
        if not (match := _INTEGER.fullmatch(text.lower())):
            raise self.stream.unsupported(f"the literal {text}")
        digits, suffix = match.groups()
        size = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
        # The first type that fits; a decimal literal is unsigned only by its suffix.
        may_be_unsigned = "u" in suffix or digits[0] == "0"
        for number, ending, bits, is_allowed in (
            (INT, "", 31, not suffix),
            (types.UINT, "U", 32, may_be_unsigned and "l" not in suffix),
            (types.LONG, "L", 63, "u" not in suffix),
            (types.ULONG, "UL", 64, True),
        ):
            if is_allowed and size < 2**bits:
                return Value(f"{size}{ending}", number, is_literal=True)
        raise self.stream.error(f"{text} does not fit in 64 bits")

    def _named(self) -> Value:
        stream = self.stream
        name, start = stream.name(), stream.position
        meaning = self.scope.get(name, builtins.CONSTANTS.get(name))
        if isinstance(meaning, Value):
            return meaning
        if name == "assert":
            return self._assertion()
        explicit: list[Type] = []
        if isinstance(meaning, list) and stream.accept("<"):
            while not explicit or stream.accept(","):
                explicit.append(self.type_name())
            stream.close_angle()
        if name in ("nan", "nanf") and meaning is None and stream.peek() == "(":
            stream.bracketed("(")  # Its string chooses a payload.
            is_single = name == "nanf" or not self.has_double
            return self.convert(
                builtins.CONSTANTS["NAN"], types.FLOAT if is_single else types.DOUBLE
            )
        if stream.peek() == "(":
            overloads = meaning if isinstance(meaning, list) else []
            with self.replaced(_fills_arguments=not overloads and builtins.fills_arguments(name)):
                arguments = self._arguments()
            if not overloads and (value := complex_numbers.call(self, name, arguments)):
                return value
            # The preamble may overload a built-in name for some types only.
            if overloads and not self._loses_to_builtin(name, overloads, arguments):
                return self.call_own(overloads, explicit, arguments)
            is_own = overloads and not builtins.could_take(name, arguments)
            if not is_own and (value := builtins.call(self, name, arguments)):
                return value
            if overloads:
                return self.call_own(overloads, explicit, arguments)
        stream.position = start - 1
        if stream.peek(1) in ("(", "<", "::"):
            raise stream.error(f"'{name}' is not declared, or is not supported on OpenCL")
        raise stream.error(f"'{name}' was not declared")

    def _loses_to_builtin(
        self, name: str, overloads: list[Function], arguments: list[Value]
    ) -> bool:
        own = [function for function in overloads if not self._takes_struct(function)]
        if not builtins.follows_arguments(name):
            return not own
        return not any(f.template or self.fits_exactly(f, arguments) for f in own)

    def _takes_struct(self, function: Function) -> bool:
        words = (token.text for parameter in function.parameters for token in parameter)
        return any(isinstance(self.file_scope.get(word), Struct) for word in words)

    def _assertion(self) -> Value:
        tokens = self.stream.bracketed("(")
        with self.replaced(stream=self.stream.over(tokens)):
            holds = self.condition(self.expression())
        self.can_fault = True
        self.assertions.append("".join(" " * t.follows_space + t.text for t in tokens).strip())
        return Value(f"_os_assert(_os_state, {holds}, {len(self.assertions) - 1})", types.VOID)

    def _arguments(self, opener: str = "(", closer: str = ")") -> list[Value]:
        self.stream.expect(opener)
        arguments: list[Value] = []
        while not self.stream.accept(closer):
            if arguments and not self.stream.accept(","):
                raise self.stream.unexpected(f"'{closer}'")
            arguments.append(self.assignment())
        return arguments
