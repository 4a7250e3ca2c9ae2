"""Binary operands, and their products by plain integer arithmetic."""

import numpy as np

SIGNED_DTYPES = ["bool", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]


def numbers(*shape, dtype="float32", seed=0):
    """Return values of both signs, among them every one whose sign bit would mislead."""
    rng = np.random.default_rng([seed, *shape])
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if np.dtype(dtype).kind == "i":
        return rng.choice(
            np.array([np.iinfo(dtype).min, -1, -1, 0, 1, np.iinfo(dtype).max], dtype), shape
        )
    tiny = np.finfo(dtype).smallest_subnormal
    pool = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, tiny, -tiny, 1.5, -1.5]
    return rng.choice(np.array(pool, dtype), shape)


def signs(x):
    x = np.asarray(x)
    return np.where(x if x.dtype == bool else x >= 0, 1, -1).astype(np.int8)


def product(x, weight):
    return (signs(x).astype(float) @ signs(weight).astype(float).T).astype(np.int32)


def codes(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, 256, shape, np.uint8)


def distances(a, b):
    return np.bitwise_count((a[..., None, :] if b.ndim == 2 else a) ^ b).sum(-1, np.int32)
