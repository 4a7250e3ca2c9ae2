"""A cursor over the tokens of one section, and the errors that point into it."""

from opsmith.kernels._definition import Definition
from opsmith.kernels._messages import quote
from opsmith.kernels._tokens import Token

_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Stream:
    def __init__(self, definition: Definition, label: str, tokens: list[Token]) -> None:
        self.definition = definition
        self.label = label
        self.tokens = tokens
        self.position = 0

    def over(self, tokens: list[Token]) -> "Stream":
        return Stream(self.definition, self.label, tokens)

    @property
    def line(self) -> int:
        return self.tokens[min(self.position, len(self.tokens) - 1)].line if self.tokens else 1

    def peek(self, ahead: int = 0) -> str:
        """Return a token's text, or "" past the end."""
        at = self.position + ahead
        return self.tokens[at].text if at < len(self.tokens) else ""

    def next(self) -> Token:
        if not self.peek():
            raise self.error("the code ends too soon")
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, *texts: str) -> str:
        """Consume and return the next token if it is one of these, or else return ""."""
        return self.next().text if self.peek() in texts else ""

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(f"'{text}'")

    def close_angle(self) -> None:
        """Consume the `>` that ends a template's arguments, which may be half of a `>>`."""
        if self.peek() == ">>":
            half, at = self.tokens[self.position]._replace(text=">"), self.position
            self.tokens = [*self.tokens[:at], half, half, *self.tokens[at + 1 :]]
        self.expect(">")

    def name(self) -> str:
        if not self.peek().isidentifier():
            raise self.unexpected("a name")
        return self.next().text

    def bracketed(self, opener: str) -> list[Token]:
        """Consume a bracket and all up to its partner, and return what lay between them."""
        self.expect(opener)
        start, depth = self.position, 1
        while depth:
            if not self.peek():
                raise self.unexpected(f"'{_CLOSERS[opener]}'")
            text = self.next().text
            depth += (text == opener) - (text == _CLOSERS[opener])
        return self.tokens[start : self.position - 1]

    def unexpected(self, wanted: str) -> RuntimeError:
        found = f"before '{self.peek()}'" if self.peek() else "at the end"
        return self.error(f"expected {wanted} {found}")

    def unsupported(self, what: str) -> RuntimeError:
        return self.error(f"{what} is not supported on OpenCL")

    def error(self, message: str) -> RuntimeError:
        place = f"{self.label}:{self.line}: error: {message}"
        lines = ["the kernel could not be translated for OpenCL:", place]
        return RuntimeError("\n".join(lines + quote(self.definition, self.label, self.line)))


def split_commas(tokens: list[Token]) -> list[list[Token]]:
    """Split at the commas that are outside parentheses."""
    parts: list[list[Token]] = [[]] if tokens else []
    depth = 0
    for token in tokens:
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts
