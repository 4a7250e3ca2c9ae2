"""Statements, and the declarations of variables."""

from abc import ABC
from collections.abc import Iterator
from contextlib import contextmanager

from opsmith.kernels._opencl import memory
from opsmith.kernels._opencl.context import AUTO
from opsmith.kernels._opencl.expressions import Expressions
from opsmith.kernels._opencl.types import (
    VOID,
    ArrayOf,
    Complex,
    Number,
    Pointer,
    Struct,
    Type,
    Value,
    own_name,
    spell,
)

# A fault leaves made-up values behind, on which a loop might never end.
_UNTIL_FAULT = "!_os_state->failed"


class Statements(Expressions, ABC):
    result_type: Type = VOID
    bare_return = ""  # What `return;` becomes. Empty where it is not allowed.

    def statements(self) -> None:
        """Translate all that is left of the stream."""
        while self.stream.peek():
            self.statement()

    @contextmanager
    def block(self) -> Iterator[None]:
        self.emit("{")
        with self.replaced(scope=self.scope.new_child()):
            yield
        self.emit("}")

    def statement(self) -> None:
        stream = self.stream
        line = stream.line
        if stream.accept("{"):
            with self.block():
                while not stream.accept("}"):
                    if not stream.peek():
                        raise stream.unexpected("'}'")
                    self.statement()
        elif keyword := stream.accept("if", "switch", "while"):
            self._branch(keyword, line)
        elif stream.accept("for"):
            self._for(line)
        elif stream.accept("do"):
            self.emit("do")
            self._body()
            stream.expect("while")
            self.emit(f"while ({_UNTIL_FAULT} && {self._test()});", line)
            self._end()
        elif keyword := stream.accept("case", "default"):
            self.emit(f"{keyword} {self.assignment().text if keyword == 'case' else ''}:;", line)
            stream.expect(":")
        elif keyword := stream.accept("break", "continue"):
            self.emit(f"{keyword};", line)
            self._end()
        elif stream.accept("return"):
            self._return(line)
        else:
            self._simple()

    def alias(self) -> bool:
        """Translate a `typedef` or a `using`, if that comes next."""
        stream = self.stream
        if stream.accept("typedef"):
            type = self.type_name()
            self.declare(stream.name(), type)
        elif stream.accept("using"):
            self.refuse_by_name()
            name = stream.name()
            stream.expect("=")
            self.declare(name, self.type_name())
        else:
            return False
        self._end()
        return True

    def declaration(self, space: str) -> None:
        base = self.base_type()
        while True:
            self._declarator(*self.pointer_to(*base), space)
            if not self.stream.accept(","):
                return self._end()

    def array_of(self, type: Type) -> Type:
        """Parse the `[length]`s after a name, if there are any."""
        if not self.stream.accept("["):
            return type
        length = ""
        if self.stream.peek() != "]":
            value = self.expression()
            if not value.is_literal:
                raise self.stream.unsupported("an array whose length is not a constant")
            length = value.text.strip("()") if value.text.strip("()").isdigit() else value.text
        self.stream.expect("]")
        return ArrayOf(self.array_of(type), length)

    def _end(self) -> None:
        # As in CuPy, a section's last semicolon may be left out.
        if self.stream.peek():
            self.stream.expect(";")

    def _simple(self) -> None:
        stream = self.stream
        if stream.accept(";") or self.alias():
            return
        is_static = stream.accept("static")
        if stream.peek() in ("struct", "template") and stream.peek(2) in ("{", "typename", "class"):
            raise stream.unsupported(f"a {stream.peek()} outside the preamble")
        if is_static and stream.peek() not in ("const", "constexpr"):
            raise stream.unsupported("a static variable")
        if self.sees_type():
            return self.declaration("private")
        line = stream.line
        self.emit(f"{self.expression().text};", line)
        self._end()

    def _body(self) -> None:
        with self.block():
            self.statement()

    def _test(self) -> str:
        self.stream.expect("(")
        value = self.expression()
        self.stream.expect(")")
        if isinstance(value.type, Complex):
            return f"({self.condition(value)})"
        return f"({value.text})"

    def _branch(self, keyword: str, line: int) -> None:
        if keyword == "if":
            self.stream.accept("constexpr")
        test = f"({_UNTIL_FAULT} && {self._test()})" if keyword == "while" else self._test()
        self.emit(f"{keyword} {test}", line)
        self._body()
        if keyword == "if" and self.stream.accept("else"):
            self.emit("else")
            self._body()

    def _for(self, line: int) -> None:
        stream = self.stream
        header = stream.bracketed("(")
        if all(token.text != ";" for token in header):
            raise stream.unsupported("a range-based for")
        with self.block():
            with self.replaced(stream=stream.over(header)):
                self._simple()
                test = "1" if self.stream.peek() == ";" else self.expression().text
                self.stream.expect(";")
                step = self.expression().text if self.stream.peek() else ""
                if self.stream.peek():
                    raise self.stream.unexpected("')'")
            self.emit(f"for (; {_UNTIL_FAULT} && ({test}); {step})", line)
            self._body()

    def _return(self, line: int) -> None:
        if self.stream.peek() not in (";", ""):
            if self.result_type == VOID:
                raise self.stream.error("no value can be returned here")
            value = self.convert(self.initialiser(self.result_type), self.result_type)
            self.result_type = value.type
            self.emit(f"return {value.text};", line)
        elif self.bare_return:
            self.emit(self.bare_return, line)
        else:
            raise self.stream.unsupported("a bare 'return' here")
        self._end()

    def _declarator(self, type: Type, is_const: bool, space: str) -> None:
        stream = self.stream
        line, is_reference, name = stream.line, stream.accept("&"), stream.name()
        text = own_name(name)
        type = self.array_of(type)
        value = None
        if isinstance(type, ArrayOf):
            if stream.accept("=") or stream.peek() == "{":
                entries = self._entries(type)
                type = ArrayOf(type.target, type.length or str(len(entries)))
                value = Value(f"{{{', '.join(entries) or 0}}}", type)
        elif is_reference and not is_const:
            stream.expect("=")
            return self._reference(name, type, self.assignment(), line, is_const=False)
        elif stream.accept("="):
            value = self.initialiser(type)
            if is_reference and memory.may_change(value, value.type if type == AUTO else type):
                return self._reference(name, type, value, line, is_const=True)
            value = self.convert(value, type)
        elif stream.peek() in ("(", "{"):
            value = self.construct(type)
        elif isinstance(type, Complex) or (isinstance(type, Struct) and type.constructors):
            value = self.make(type, [])
        elif isinstance(type, Pointer) or type == AUTO:
            raise stream.unsupported("a pointer or an auto without an initial value")

        needs_no_memory = is_const and name not in self.definition.pointed_at
        if value and value.is_literal and isinstance(value.type, Number) and needs_no_memory:
            # In C, unlike C++, a const variable cannot size an array.
            return self.declare(name, value._replace(is_const=True))
        type = value.type if value else type
        prefix = "__constant " if space == "constant" else ""
        self.emit(f"{prefix}{spell(type, text)}{f' = {value.text}' if value else ''};", line)
        self.declare(name, Value(text, type, space, is_const))

    def _reference(
        self, name: str, type: Type, target: Value, line: int, *, is_const: bool
    ) -> None:
        if type not in (AUTO, target.type):
            raise self.stream.error(f"the reference {name} has another type than its target")
        pointer = memory.address_of(self, target)
        self.emit(f"{spell(pointer.type, own_name(name))} = {pointer.text};", line)
        referred = memory.dereference(self, pointer._replace(text=own_name(name)))
        self.declare(name, referred._replace(is_const=referred.is_const or is_const))

    def _entries(self, array: ArrayOf) -> list[str]:
        stream = self.stream
        stream.expect("{")
        entries = []
        while not stream.accept("}"):
            if isinstance(array.target, ArrayOf):
                entries.append(f"{{{', '.join(self._entries(array.target)) or 0}}}")
            else:
                entries.append(self.convert(self.initialiser(array.target), array.target).text)
            if stream.peek() != "}":
                stream.expect(",")
        return entries
