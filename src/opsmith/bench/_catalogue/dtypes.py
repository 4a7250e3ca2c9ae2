"""Sets of dtypes. An operator runs in the first of its set unless asked otherwise."""

WIDE_FLOATS = ("float32", "float64")
FLOATS = (*WIDE_FLOATS, "float16")
COMPLEX = ("complex64", "complex128")
INDICES = ("int64", "int32")
SIGNED = ("int32", "int64", "int16", "int8")
INTEGERS = (*SIGNED, "uint8")
BITS = (*INTEGERS, "bool")
INEXACT = (*FLOATS, *COMPLEX)
WIDE_INEXACT = (*WIDE_FLOATS, *COMPLEX)
REALS = (*FLOATS, *INTEGERS)
ORDERED = (*REALS, "bool")
NUMBERS = (*REALS, *COMPLEX)
EVERY = (*NUMBERS, "bool")

# For operators that leave the caller no choice.
FLOAT64 = ("float64",)
INT64 = ("int64",)
DATES = ("datetime64[D]",)
