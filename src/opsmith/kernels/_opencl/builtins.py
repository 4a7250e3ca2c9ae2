"""CUDA's functions and constants, in OpenCL's terms. include/cuda.h has the same for the CPU."""

from opsmith.kernels._opencl.context import Context
from opsmith.kernels._opencl.memory import guarded
from opsmith.kernels._opencl.types import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    UINT,
    ULONG,
    UNSIGNED,
    VOID,
    Number,
    Pointer,
    Struct,
    Value,
    common,
    real,
    spell,
)

_SAME_UNARY = (
    "acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi erf erfc exp exp10 exp2 expm1 fabs "
    "floor lgamma log log10 log1p log2 logb rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma "
    "trunc"
)
_SAME_BINARY = "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder"
_PORTABLE = "erfcinv erfcx erfinv normcdf normcdfinv"

# Functions whose arguments are cast to one float type. A result type of None is that type.
_REAL: dict[str, tuple[str, Number | None]] = {
    **{name: (f"{name}({{}})", None) for name in _SAME_UNARY.split()},
    **{name: (f"{name}({{}}, {{}})", None) for name in _SAME_BINARY.split()},
    **{name: (f"_os_{name}({{}})", None) for name in _PORTABLE.split()},
    **{name: (f"{name}({{}})", BOOL) for name in ("isnan", "isinf", "isfinite", "signbit")},
    **dict.fromkeys(("lrint", "llrint"), ("rint({})", LONG)),
    **dict.fromkeys(("lround", "llround"), ("round({})", LONG)),
    "fma": ("fma({}, {}, {})", None),
    "ilogb": ("ilogb({})", INT),
    "nearbyint": ("rint({})", None),
    "rcbrt": ("(1 / cbrt({}))", None),
}
_FAST = ("exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan", "pow")

# Functions of one signature: the text, the result's type and each argument's.
_FIXED: dict[str, tuple[str, Number, Number]] = {
    "__fdividef": ("({} / {})", FLOAT, FLOAT),
    "__fadd_rn": ("({} + {})", FLOAT, FLOAT),
    "__fsub_rn": ("({} - {})", FLOAT, FLOAT),
    "__fmul_rn": ("({} * {})", FLOAT, FLOAT),
    "__fmaf_rn": ("fma({}, {}, {})", FLOAT, FLOAT),
    "__saturatef": ("_os_saturate({})", FLOAT, FLOAT),
    "__float2int_rn": ("_os_to_int(rint({}))", INT, FLOAT),
    "__float2int_rz": ("_os_to_int(trunc({}))", INT, FLOAT),
    "__float2int_rd": ("_os_to_int(floor({}))", INT, FLOAT),
    "__float2int_ru": ("_os_to_int(ceil({}))", INT, FLOAT),
    "__float_as_int": ("as_int({})", INT, FLOAT),
    "__float_as_uint": ("as_uint({})", UINT, FLOAT),
    "__int_as_float": ("as_float({})", FLOAT, INT),
    "__uint_as_float": ("as_float({})", FLOAT, UINT),
    "__double_as_longlong": ("as_long({})", LONG, DOUBLE),
    "__longlong_as_double": ("as_double({})", DOUBLE, LONG),
    "__popc": ("popcount({})", INT, UINT),
    "__popcll": ("popcount({})", INT, ULONG),
    "__clz": ("clz({})", INT, UINT),
    "__clzll": ("clz({})", INT, ULONG),
    "__ffs": ("_os_ffs({})", INT, UINT),
    "__ffsll": ("_os_ffs({})", INT, ULONG),
    "__brev": ("_os_brev({})", UINT, UINT),
    "__brevll": ("_os_brevll({})", ULONG, ULONG),
    "__mulhi": ("_os_mulhi({}, {})", INT, INT),
    "__umulhi": ("_os_umulhi({}, {})", UINT, UINT),
    "__umul64hi": ("mul_hi({}, {})", ULONG, ULONG),
    "labs": ("abs({})", LONG, LONG),
    "llabs": ("abs({})", LONG, LONG),
}
# The value that each atomic stores.
_ATOMICS = {
    "atomicAdd": "old + value",
    "atomicSub": "old - value",
    "atomicMin": "{f}min(old, value)",
    "atomicMax": "{f}max(old, value)",
    "atomicAnd": "old & value",
    "atomicOr": "old | value",
    "atomicXor": "old ^ value",
    "atomicExch": "value",
    "atomicCAS": "old == expected ? value : old",
}
_MIXED = {"ldexp": 2, "frexp": 2, "modf": 2, "sincos": 3}

_DOUBLES = "M_E M_LOG2E M_LOG10E M_LN2 M_LN10 M_PI M_PI_2 M_PI_4 M_1_PI M_2_PI M_2_SQRTPI M_SQRT2"
_CONSTANT_NAMES = {
    BOOL: "true false",
    INT: "CHAR_BIT CHAR_MAX CHAR_MIN SCHAR_MAX SCHAR_MIN UCHAR_MAX SHRT_MAX SHRT_MIN USHRT_MAX "
    "INT_MAX INT_MIN",
    UINT: "UINT_MAX",
    LONG: "LONG_MAX LONG_MIN LLONG_MAX LLONG_MIN",
    ULONG: "ULONG_MAX ULLONG_MAX",
    FLOAT: "INFINITY NAN HUGE_VALF FLT_MAX FLT_MIN FLT_EPSILON CUDART_INF_F CUDART_NAN_F "
    "CUDART_PI_F",
    DOUBLE: f"{_DOUBLES} M_SQRT1_2 HUGE_VAL DBL_MAX DBL_MIN DBL_EPSILON CUDART_INF CUDART_NAN "
    "CUDART_PI",
}
CONSTANTS = {
    name: Value(name.replace("LLONG", "LONG"), number, is_literal=True)
    for number, names in _CONSTANT_NAMES.items()
    for name in names.split()
}


def call(context: Context, name: str, arguments: list[Value]) -> Value | None:
    """Translate a call, or return None if no such function is built in."""
    if name in _ATOMICS:
        return _atomic(context, name, arguments)
    if name in _FIXED:
        return _apply(context, name, *_FIXED[name], arguments)
    if name in ("min", "max", "abs"):
        number = common(INT, *map(context.number, arguments))
        holes = "{}" if name == "abs" else "{}, {}"
        text = f"{'f' * number.is_float}{name}({holes})"
        return _apply(context, name, text, number, number, arguments)

    is_single = name not in _REAL and name not in _MIXED and name.endswith("f")
    stem = name[:-1] if is_single else name
    if is_single and stem.startswith("__") and stem[2:] in _FAST:
        stem = stem[2:]
    if stem in _MIXED:
        _check_count(context, name, arguments, _MIXED[stem])
        return _mixed(stem, FLOAT if is_single else real(context.number(arguments[0])), arguments)
    if stem not in _REAL:
        return None
    text, result = _REAL[stem]
    number = FLOAT if is_single else real(INT, *map(context.number, arguments))
    return _apply(context, name, text, result or number, number, arguments)


def follows_arguments(name: str) -> bool:
    """Whether a function takes numbers of any type as they are."""
    return name in _REAL or name in ("min", "max", "abs")


def could_take(name: str, arguments: list[Value]) -> bool:
    if not follows_arguments(name):
        return not any(isinstance(argument.type, Struct) for argument in arguments)
    count = _REAL[name][0].count("{}") if name in _REAL else 1 if name == "abs" else 2
    return len(arguments) == count and all(isinstance(a.type, Number) for a in arguments)


def fills_arguments(name: str) -> bool:
    return name in _ATOMICS or name in _MIXED or name.removesuffix("f") in _MIXED


def _check_count(context: Context, name: str, arguments: list[Value], count: int) -> None:
    if len(arguments) != count:
        raise context.stream.error(f"{name} takes {count} arguments, got {len(arguments)}")


def _apply(
    context: Context, name: str, text: str, result: Number, taken: Number, arguments: list[Value]
) -> Value:
    _check_count(context, name, arguments, text.count("{}"))
    cast = [
        f"({taken.name})({a.text})" if context.number(a) != taken else f"({a.text})"
        for a in arguments
    ]
    return Value(f"(({result.name}){text.format(*cast)})", result)


def _mixed(name: str, number: Number, arguments: list[Value]) -> Value:
    """Translate the functions whose later arguments are no floats."""
    first, second = f"({number.name})({arguments[0].text})", arguments[1].text
    if name == "sincos":
        return Value(f"((void)(*({second}) = sincos({first}, {arguments[2].text})))", VOID)
    return Value(f"{name}({first}, {f'(int)({second})' if name == 'ldexp' else second})", number)


def _atomic(context: Context, name: str, arguments: list[Value]) -> Value:
    _check_count(context, name, arguments, 3 if name == "atomicCAS" else 2)
    pointer = arguments[0].type
    if not isinstance(pointer, Pointer) or pointer.is_const:
        raise context.stream.error(f"{name} needs the address of an output's element")
    number = pointer.target
    if not isinstance(number, Number) or number.size < 4:
        raise context.stream.unsupported(f"{name} on {spell(number)}")
    helper, type, bits = (
        f"_os_{name}_{pointer.space}_{number.name}",
        number.name,
        UNSIGNED[number.size].name,
    )
    update = _ATOMICS[name].format(f="f" * number.is_float)
    prefix = "atomic" if number.size == 4 else "atom"
    if pointer.space != "global":
        body = f"  const {type} old = *address;\n  *address = {update};\n  return old;"
    elif name == "atomicAdd" and not number.is_float:
        body = f"  return {prefix}_add(address, value);"
    else:
        body = f"""\
  volatile __global {bits}* word = (volatile __global {bits}*)address;
  for ({bits} seen = *word;;) {{
    const {type} old = as_{type}(seen), updated = {update};
    const {bits} found = {prefix}_cmpxchg(word, seen, as_{bits}(updated));
    if (found == seen) return old;
    seen = found;
  }}"""
    expected = f"{type} expected, " * (name == "atomicCAS")
    context.definitions[helper] = (
        f"{type} {helper}({spell(pointer, 'address')}, {expected}{type} value) {{\n{body}\n}}"
    )
    passed = [guarded(arguments[0]), *(argument.text for argument in arguments[1:])]
    return Value(f"{helper}({', '.join(passed)})", number)
