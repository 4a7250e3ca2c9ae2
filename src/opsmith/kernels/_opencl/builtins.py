"""CUDA's functions and constants, in OpenCL's terms. include/cuda.h has the same for the CPU."""

from importlib import resources

from opsmith.kernels._opencl.context import Context
from opsmith.kernels._opencl.memory import decay, dereference, guarded, subscript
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
    Type,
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
    "rhypot": ("(1 / hypot({}, {}))", None),
    "norm3d": ("hypot(hypot({}, {}), {})", None),
    "rnorm3d": ("(1 / hypot(hypot({}, {}), {}))", None),
    "norm4d": ("hypot(hypot({}, {}), hypot({}, {}))", None),
    "rnorm4d": ("(1 / hypot(hypot({}, {}), hypot({}, {})))", None),
    **{f"cyl_bessel_i{n}": (f"_os_bessel_i({n}, {{}})", None) for n in (0, 1)},
    **{f"{kind}{n}": (f"_os_{kind}n({n}, {{}})", None) for kind in "jy" for n in (0, 1)},
}
_FAST = ("exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan", "tanh", "pow", "sincos")
_BESSEL = ("j0", "j1", "jn", "y0", "y1", "yn")

# Functions of one signature: the text, the result's type and each argument's.
_FIXED: dict[str, tuple[str, Number, Number]] = {
    "__fdividef": ("({} / {})", FLOAT, FLOAT),
    "__fadd_rn": ("({} + {})", FLOAT, FLOAT),
    "__fsub_rn": ("({} - {})", FLOAT, FLOAT),
    "__fmul_rn": ("({} * {})", FLOAT, FLOAT),
    "__fmaf_rn": ("fma({}, {}, {})", FLOAT, FLOAT),
    "fdividef": ("({} / {})", FLOAT, FLOAT),
    "__fdiv_rn": ("({} / {})", FLOAT, FLOAT),
    "__frcp_rn": ("(1 / {})", FLOAT, FLOAT),
    "__fsqrt_rn": ("sqrt({})", FLOAT, FLOAT),
    "__frsqrt_rn": ("(1 / sqrt((double){}))", FLOAT, FLOAT),
    "__dadd_rn": ("({} + {})", DOUBLE, DOUBLE),
    "__dsub_rn": ("({} - {})", DOUBLE, DOUBLE),
    "__dmul_rn": ("({} * {})", DOUBLE, DOUBLE),
    "__ddiv_rn": ("({} / {})", DOUBLE, DOUBLE),
    "__drcp_rn": ("(1 / {})", DOUBLE, DOUBLE),
    "__dsqrt_rn": ("sqrt({})", DOUBLE, DOUBLE),
    "__fma_rn": ("fma({}, {}, {})", DOUBLE, DOUBLE),
    "__int2float_rn": ("{}", FLOAT, INT),
    "__uint2float_rn": ("{}", FLOAT, UINT),
    "__double2float_rn": ("{}", FLOAT, DOUBLE),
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
    "__mul64hi": ("mul_hi({}, {})", LONG, LONG),
    "__mul24": ("((long)((int)({} << 8) >> 8) * ((int)({} << 8) >> 8))", INT, UINT),
    "__umul24": ("(({} & 0xffffff) * ({} & 0xffffff))", UINT, UINT),
    "__hadd": ("hadd({}, {})", INT, INT),
    "__rhadd": ("rhadd({}, {})", INT, INT),
    "__uhadd": ("hadd({}, {})", UINT, UINT),
    "__urhadd": ("rhadd({}, {})", UINT, UINT),
    "__sad": ("(abs((long){} - {}) + {})", UINT, INT),
    "__usad": ("(abs((long){} - {}) + {})", UINT, UINT),
    "__byte_perm": ("_os_byte_perm({}, {}, {})", UINT, UINT),
    **{
        f"{prefix}{name}": (f"{name}({{}}, {{}})", number, number)
        for prefix, number in (("u", UINT), ("ll", LONG), ("ull", ULONG))
        for name in ("min", "max")
    },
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
# Functions of more than floats, and how many arguments they take.
_MIXED = {
    **dict.fromkeys(
        ("ldexp", "scalbn", "scalbln", "frexp", "modf", "jn", "yn", "norm", "rnorm"), 2
    ),
    **dict.fromkeys(("sincos", "sincospi", "remquo"), 3),
}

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
    if name == "__ldg":
        _check_count(context, name, arguments, 1)
        return dereference(context, arguments[0])._replace(is_const=True)
    if name == "_floor_divide":
        return _floor_divide(context, arguments)
    if name in ("min", "max", "abs"):
        number = common(INT, *map(context.number, arguments))
        holes = "{}" if name == "abs" else "{}, {}"
        text = f"{'f' * number.is_float}{name}({holes})"
        return _apply(context, name, text, number, number, arguments)

    is_single = name not in _REAL and name not in _MIXED and name.endswith("f")
    stem = name[:-1] if is_single else name
    if is_single and stem.startswith("__") and stem[2:] in _FAST:
        stem = stem[2:]
    if stem in _BESSEL:
        text = resources.files(__package__).joinpath("bessel.cl").read_text("utf-8")
        context.definitions["bessel.cl"] = text
    if stem in _MIXED:
        _check_count(context, name, arguments, _MIXED[stem])
        return _mixed(context, stem, arguments, is_single=is_single)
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
    stems = {name, name.removeprefix("__").removesuffix("f")} - {"norm", "rnorm"}
    return name in _ATOMICS or name == "__ldg" or not stems.isdisjoint(_MIXED)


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


def _mixed(context: Context, name: str, arguments: list[Value], *, is_single: bool) -> Value:
    if name in ("norm", "rnorm"):
        return _norm(context, name, *arguments, is_single=is_single)
    floats = arguments[1:] if name in _BESSEL else arguments[: 1 + (name == "remquo")]
    number = FLOAT if is_single else real(*map(context.number, floats))
    first, *rest = (f"({argument.text})" for argument in arguments)
    if name in _BESSEL:
        return Value(f"(({number.name})_os_{name}({first}, {rest[0]}))", number)
    first = f"({number.name}){first}"
    if name == "sincos":
        return Value(f"((void)(*{rest[0]} = sincos({first}, {rest[1]})))", VOID)
    if name in ("frexp", "modf"):
        return Value(f"{name}({first}, {rest[0]})", number)
    if name in ("ldexp", "scalbn", "scalbln"):
        return Value(f"ldexp({first}, convert_int_sat((long){rest[0]}))", number)
    # OpenCL lacks the one, and may keep other bits of the other's quotient.
    types: list[Type] = [number, *(decay(argument).type for argument in arguments[1:])]
    result: Type = VOID
    body = "*b = sinpi(a); *c = cospi(a);"
    if name == "remquo":
        result = types[1] = number
        body = "*c = _os_quotient_bits(a, b); return remainder(a, b);"
    parameters = ", ".join(map(spell, types, "abc"))
    helper = context.define(result, parameters, body)
    passed = ", ".join(guarded(argument) for argument in arguments)
    return Value(f"{helper}({passed})", result)


def _norm(context: Context, name: str, count: Value, values: Value, *, is_single: bool) -> Value:
    pointer = decay(values).type
    element = subscript(context, Value("values", pointer), Value("k", INT))
    number = FLOAT if is_single else real(context.number(element))
    body = f"""
  double length = 0;
  for (int k = 0; k < count; ++k) length = hypot(length, (double){element.text});
  return {"1 / " * (name == "rnorm")}length;
"""
    parameters = f"_os_State* _os_state, int count, {spell(pointer, 'values')}"
    helper = context.define(number, parameters, body)
    return Value(f"{helper}(_os_state, {count.text}, {values.text})", number)


def _floor_divide(context: Context, arguments: list[Value]) -> Value:
    number = common(INT, *map(context.number, arguments))
    text = "floor({} / {})"
    if not number.is_float:
        body = f"""
  if (b == 0 || (b < 0 && b == -1)) return ({UNSIGNED[number.size].name})a * b;
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
"""
        text = context.define(number, f"{number.name} a, {number.name} b", body) + "({}, {})"
    return _apply(context, "_floor_divide", text, number, number, arguments)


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
