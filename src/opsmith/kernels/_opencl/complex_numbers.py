"""Complex numbers, as vectors of two floats. include/complex_numbers.h has the same for the CPU."""

from opsmith.kernels._compiler import read_header
from opsmith.kernels._opencl import memory
from opsmith.kernels._opencl.context import Context
from opsmith.kernels._opencl.types import (
    BOOL,
    VOID,
    Complex,
    Number,
    Type,
    Value,
    real,
    spell,
)

_WIDENED = "exp log log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
# Each is the result's type, or None for the parts' own, and an expression of `a`.
_MEASURES: dict[str, tuple[Number | None, str]] = {
    "real": (None, "a.x"),
    "imag": (None, "a.y"),
    "norm": (None, "a.x * a.x + a.y * a.y"),
    "abs": (None, "hypot(a.x, a.y)"),
    "arg": (None, "atan2(a.y, a.x)"),
    "isnan": (BOOL, "isnan(a.x) || isnan(a.y)"),
    "isinf": (BOOL, "isinf(a.x) || isinf(a.y)"),
    "isfinite": (BOOL, "isfinite(a.x) && isfinite(a.y)"),
}
_COMPARISONS = {
    "==": "a.x == b.x && a.y == b.y",
    "!=": "a.x != b.x || a.y != b.y",
    **{s: f"a.x {s[0]} b.x || (a.x == b.x && a.y {s} b.y)" for s in ("<", ">", "<=", ">=")},
}
_CHOICES = {"min": "<", "max": ">"}


def are_among(*values: Value) -> bool:
    return any(isinstance(value.type, Complex) for value in values)


def make(context: Context, type: Complex, arguments: list[Value]) -> Value:
    """Translate a constructor or a conversion."""
    if len(arguments) > 2:
        raise context.stream.error("a complex number is made from at most two values")
    if len(arguments) == 1 and are_among(value := arguments[0]):
        text = f"({value.text})" if value.type == type else f"convert_{type.name}({value.text})"
        return Value(text, type)
    for argument in arguments:
        context.number(argument)
    parts = [f"({type.part.name})({text})" for text in (*(a.text for a in arguments), 0, 0)]
    return Value(f"(({type.name})({parts[0]}, {parts[1]}))", type)


def truth(context: Context, value: Value) -> Value:
    return _apply(context, BOOL, "a.x != 0 || a.y != 0", value)


def binary(context: Context, left: Value, operator: str, right: Value) -> Value:
    type = _joint(context, left, right)
    if operator in _COMPARISONS:
        return _apply(context, BOOL, _COMPARISONS[operator], *_both(context, type, left, right))
    if operator not in ("+", "-", "*", "/"):
        raise context.stream.error(f"invalid operands for '{operator}': one is complex")
    a, b = _both(context, type, left, right)
    if operator in "+-":
        return Value(f"({a.text} {operator} {b.text})", type)
    # A real factor scales both parts, so that no infinity meets a made-up zero.
    if not are_among(right):
        return Value(f"({a.text} {operator} {b.text}.x)", type)
    if operator == "/":
        return _widened(context, "quotient", type, a, b)
    if not are_among(left):
        return Value(f"({a.text}.x * {b.text})", type)
    body = f"({type.name})(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x)"
    return _apply(context, type, body, a, b)


def update(context: Context, target: Value, operator: str, value: Value) -> Value:
    """Translate `+=` and its kin, which evaluate their target once."""
    if not isinstance(target.type, Complex):
        raise context.stream.error("a complex number does not convert to a real one")
    result = binary(context, Value("*a", target.type), operator, Value("b", value.type))
    body = f"*a = {make(context, target.type, [result]).text}"
    return _apply(context, target.type, body, memory.address_of(context, target), value)


def part(context: Context, owner: Value, name: str, arguments: list[Value]) -> Value:
    """Translate the methods `real` and `imag`, which read a part, or with an argument set it."""
    assert isinstance(owner.type, Complex)
    if name not in ("real", "imag") or len(arguments) > 1:
        raise context.stream.error(f"a complex number has no member '{name}' of this form")
    text = f"({owner.text}).{'x' if name == 'real' else 'y'}"
    if not arguments:
        return Value(text, owner.type.part)
    context.number(arguments[0])
    return Value(f"((void)({text} = ({arguments[0].text})))", VOID)


def call(context: Context, name: str, arguments: list[Value]) -> Value | None:
    """Translate a call, or return None if it is of no function of complex numbers."""
    if name == "polar" and len(arguments) in (1, 2):
        type = Complex(real(*map(context.number, arguments)))
        body = f"a.x * ({type.name})(cos(a.y), sin(a.y))"
        return _apply(context, type, body, make(context, type, arguments))
    if not are_among(*arguments):
        return None
    type = _joint(context, *arguments)
    if len(arguments) == 2 and name in ("pow", *_CHOICES):
        a, b = _both(context, type, *arguments)
        if name == "pow":
            return _widened(context, name, type, a, b)
        body = f"{_COMPARISONS[_CHOICES[name]]} || any(isnan(b)) ? a : b"
        return _apply(context, type, body, a, b)
    if len(arguments) != 1:
        return None
    if name in _MEASURES:
        return _apply(context, _MEASURES[name][0] or type.part, _MEASURES[name][1], *arguments)
    if name == "conj":
        return _apply(context, type, f"({type.name})(a.x, -a.y)", *arguments)
    return _widened(context, name, type, *arguments) if name in _WIDENED.split() else None


def _joint(context: Context, *values: Value) -> Complex:
    parts: list[Number] = [
        v.type.part if isinstance(v.type, Complex) else context.number(v) for v in values
    ]
    return Complex(real(*parts))


def _both(context: Context, type: Complex, left: Value, right: Value) -> tuple[Value, Value]:
    return make(context, type, [left]), make(context, type, [right])


def _widened(context: Context, name: str, type: Complex, *arguments: Value) -> Value:
    """Call a function of include/portable_complex.h, which works in the widest floats."""
    if "portable_complex.h" not in context.definitions:
        wide = "double2" if context.has_double else "float2"
        context.definitions["portable_complex.h"] = (
            f"typedef {wide} _os_complex;\n#define _os_widen convert_{wide}\n"
            + read_header("portable_complex.h")
        )
    passed = ", ".join(f"_os_widen({argument.text})" for argument in arguments)
    return Value(f"convert_{type.name}(_os_c{name}({passed}))", type)


def _apply(context: Context, result: Type, body: str, *arguments: Value) -> Value:
    """Call a helper that returns an expression of `a` and `b`, so that each is evaluated once."""
    parameters = ", ".join(spell(v.type, n) for v, n in zip(arguments, "ab", strict=False))
    helper = context.define(result, parameters, f"return {body};")
    return Value(f"{helper}({', '.join(f'({a.text})' for a in arguments)})", result)
