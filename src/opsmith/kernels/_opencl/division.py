"""Integer division, which reports the two cases that have no result."""

from opsmith.kernels._opencl import memory
from opsmith.kernels._opencl.context import Context
from opsmith.kernels._opencl.types import INT, LONG, Number, Value, common, spell

_WORDS = {"/": "quotient", "%": "remainder"}
_LOWEST = {INT: "INT_MIN", LONG: "LONG_MIN"}


def may_fault(context: Context, dividend: Value, divisor: Value) -> bool:
    digits = divisor.text.strip("()")
    if digits.isdigit() and int(digits) > 0:
        return False
    is_float = common(context.number(dividend), context.number(divisor)).is_float
    return not is_float and not (divisor.is_literal and dividend.is_literal)


def divide(context: Context, dividend: Value, operator: str, divisor: Value) -> Value:
    number = common(context.number(dividend), context.number(divisor))
    helper = _define(context, operator, number)
    return Value(f"{helper}(_os_state, {dividend.text}, {divisor.text})", number)


def divide_into(context: Context, target: Value, operator: str, divisor: Value) -> Value:
    """Translate `/=` or `%=`, which evaluates its target once."""
    if target.stored_as:
        raise context.stream.unsupported(f"'{operator}=' on a raw bool")
    type = context.number(target)
    number, pointer = common(type, context.number(divisor)), memory.address_of(context, target)
    inner = _define(context, operator, number)
    helper = f"{inner}_into_{target.space}_{type.name}"
    context.definitions[helper] = f"""\
{type.name} {helper}(_os_State* state, {spell(pointer.type, "a")}, {number.name} b) {{
  return *a = {inner}(state, *a, b);
}}"""
    return Value(f"{helper}(_os_state, {pointer.text}, {divisor.text})", type)


def _define(context: Context, operator: str, number: Number) -> str:
    context.can_fault = True
    helper, type = f"_os_{_WORDS[operator]}_{number.name}", number.name
    overflows = f" || (b == -1 && a == {_LOWEST[number]})" if number in _LOWEST else ""
    context.definitions[helper] = f"""\
{type} {helper}(_os_State* state, {type} a, {type} b) {{
  if (!(b == 0{overflows})) return a {operator} b;
  _os_fail(state, _os_DIVISION, b != 0);
  return 0;
}}"""
    return helper
