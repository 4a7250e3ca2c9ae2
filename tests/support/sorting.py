"""The stable order by NumPy, and inputs that steer a sort down each of its paths."""

import numpy as np

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
]


def stable_order(x, axis=-1, ascending=True):
    """NumPy puts NaN last and ties the zeros; negating floats or inverting integers keeps that."""
    x = np.asarray(x)
    keys = x if ascending else -x if x.dtype.kind == "f" else ~x
    return np.argsort(keys, axis, kind="stable")


def assert_same_bits(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype.newbyteorder("="))
    unsigned = f"u{got.itemsize}"
    np.testing.assert_array_equal(got.view(unsigned), want.astype(got.dtype).view(unsigned))


def any_bits(rng, shape, dtype):
    """Every bit pattern: for floats that includes subnormals and NaN of either sign."""
    if dtype == "bool":
        return rng.random(shape) < 0.5
    count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return rng.integers(0, 256, count, np.uint8).view(dtype).reshape(shape)


def bell(rng, shape, dtype):
    values = rng.standard_normal(shape)
    return (values if np.dtype(dtype).kind == "f" else (1000 * values).astype(int)).astype(dtype)


def few_distinct(rng, shape, dtype):
    return rng.choice(any_bits(rng, 5, dtype), shape)


def few_but_one(rng, shape, dtype):
    """A sample of the row is likely to miss the odd one."""
    x = few_distinct(rng, shape, dtype)
    x[..., -1] = any_bits(rng, 1, dtype)[0]
    return x


def extremes(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        pool = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, np.finfo(dtype).max, 1, -1]
    else:
        info = np.iinfo(dtype if dtype != "bool" else "uint8")
        pool = [info.min, info.min + 1, 0, 1, info.max - 1, info.max]
    return rng.choice(np.array(pool, dtype), shape)


def clustered(rng, shape, dtype):
    """Tight clusters, far apart, at several scales: the leading bits part almost nothing."""
    if dtype == "bool":
        return any_bits(rng, shape, dtype)
    unsigned = f"u{np.dtype(dtype).itemsize}"
    near = any_bits(rng, shape, unsigned) & (0x0F00_0F00_0000_0FFF & np.iinfo(unsigned).max // 64)
    far = rng.choice(any_bits(rng, 3, unsigned), shape, p=[0.9, 0.09, 0.01])
    return (near ^ far).view(dtype)


def ascending(rng, shape, dtype):
    return np.sort(bell(rng, shape, dtype))


def descending(rng, shape, dtype):
    return np.ascontiguousarray(ascending(rng, shape, dtype)[..., ::-1])


def ascending_but_one(rng, shape, dtype):
    return np.roll(ascending(rng, shape, dtype), rng.choice([1, -1, 2048]), -1)


def constant(rng, shape, dtype):
    return np.full(shape, any_bits(rng, 1, dtype)[0])


FAMILIES = [
    any_bits,
    bell,
    few_distinct,
    few_but_one,
    extremes,
    clustered,
    ascending,
    descending,
    ascending_but_one,
    constant,
]
