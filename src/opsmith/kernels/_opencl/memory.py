"""Reading and writing through raw arrays and pointers, with the checks of support.cl."""

from opsmith.kernels._opencl.context import Context, describe
from opsmith.kernels._opencl.types import (
    ArrayOf,
    Complex,
    Number,
    Object,
    Pointer,
    Raw,
    Struct,
    Type,
    Value,
    computed,
    spell,
    stored,
)


def subscript(context: Context, base: Value, index: Value) -> Value:
    if isinstance(base.type, Object) and base.type.raw:
        return _raw_element(context, base, base.type.raw, index)
    context.number(index)
    if isinstance(base.type, ArrayOf):
        return Value(f"{base.text}[{index.text}]", base.type.target, base.space, base.is_const)
    return dereference(context, base._replace(text=f"{base.text} + ({index.text})"))


def decay(value: Value) -> Value:
    """Return an array as the pointer to its first element."""
    if not isinstance(value.type, ArrayOf):
        return value
    return Value(value.text, Pointer(value.type.target, value.is_const, value.space))


def dereference(context: Context, value: Value) -> Value:
    pointer = decay(value).type
    if not isinstance(pointer, Pointer):
        raise context.stream.error(f"{describe(pointer)} cannot be indexed")
    return Value(f"(*{guarded(value)})", pointer.target, pointer.space, pointer.is_const)


def guarded(value: Value) -> str:
    """Return a pointer that is harmless after a fault, when its own value may be wild."""
    if isinstance(value.type, Pointer) and value.type.space == "global":
        return f"(({spell(value.type)})_os_guard(_os_state, (__global char*)({value.text})))"
    return f"({value.text})"


def address_of(context: Context, value: Value) -> Value:
    if value.stored_as:
        kind = "float16" if value.stored_as == "half" else "bool"
        raise context.stream.unsupported(f"the address of a raw {kind} element")
    if not value.space or isinstance(value.type, ArrayOf | Pointer):
        raise context.stream.unsupported(f"the address of {describe(value.type)} here")
    return Value(f"(&{value.text})", Pointer(value.type, value.is_const, value.space))


def may_change(value: Value, type: Type) -> bool:
    """Whether a const reference of this type must follow the value. Otherwise a copy will do."""
    is_variable = bool(value.space) and not value.is_const and not value.stored_as
    return is_variable and value.type == type and isinstance(type, Number | Complex | Struct)


def assign_converted(context: Context, target: Value, operator: str, value: Value) -> Value:
    """Translate an assignment to a raw float16 or bool."""
    given, type = context.number(value).name, spell(target.type)
    symbols = operator.encode().hex()
    helper = f"_os_assign_{target.stored_as}_{given}_{symbols}"
    address = f"(__global {target.stored_as}*)address"
    first = "0" if operator == "=" else load(target.stored_as, address)
    context.definitions[helper] = f"""\
{type} {helper}(__global char* address, {given} value) {{
  {type} element = {first};
  element {operator} value;
  {store(target.stored_as, address, "element")};
  return element;
}}"""
    return Value(f"{helper}({target.address}, {value.text})", target.type)


def load(stored_as: str, pointer: str) -> str:
    return f"vload_half(0, {pointer})" if stored_as == "half" else f"(*{pointer})"


def store(stored_as: str, pointer: str, value: str) -> str:
    if stored_as == "half":
        return f"vstore_half_rte({value}, 0, {pointer})"
    return f"*{pointer} = {value}"


def _raw_element(context: Context, base: Value, raw: Raw, index: Value) -> Value:
    is_checked = not context.definition.unchecked
    context.can_fault |= is_checked
    if isinstance(index.type, Number):
        finder, positions = (
            "_os_flat",
            [str(0 if raw.is_packed else raw.rank), f"(long)({index.text})"],
        )
    else:
        length = index.type.length if isinstance(index.type, ArrayOf) else ""
        if length.isdigit() and int(length) != raw.rank:
            raise context.stream.error(
                "an index array needs one entry for each axis of the raw array"
            )
        entries = (Value(str(axis), Number("int", 4)) for axis in range(raw.rank))
        positions = [subscript(context, index, entry).text for entry in entries]
        finder = _define_finder(context, raw.rank)
    arguments = [base.text, raw.layout, raw.dtype.itemsize, int(is_checked), raw.number, *positions]
    address = f"{finder}(_os_state, {', '.join(map(str, arguments))})"
    number, stored_as = computed(raw.dtype), stored(raw.dtype)
    text = load(stored_as, f"(__global {stored_as}*){address}")
    if stored_as == number.name:
        return Value(text, number, "global", not raw.is_output)
    text = f"(({number.name}){text})"
    return Value(text, number, "global", not raw.is_output, False, stored_as, address)


def _define_finder(context: Context, rank: int) -> str:
    """Define the counterpart of `_os_flat` for coordinates."""
    name = f"_os_at{rank}"
    parameters = "".join(f", long c{axis}" for axis in range(rank))
    outside = " || ".join(f"(ulong)c{a} >= (ulong)layout[{1 + a}]" for a in range(rank)) or "0"
    notes = "".join(f" record[_os_INDEX + {axis}] = c{axis};" for axis in range(rank))
    offset = "".join(f" + c{axis} * layout[{1 + rank + axis}]" for axis in range(rank))
    context.definitions[name] = f"""\
__global char* {name}(_os_State* state, __global char* data, __global const long* layout,
                      int itemsize, int checked, int parameter{parameters}) {{
  if (checked && ({outside})) {{
    __global long* record = _os_fail(state, _os_COORDINATES, parameter);
    if (record) {{{notes} }}
  }}
  return _os_guard(state, data{offset});
}}"""
    return name
