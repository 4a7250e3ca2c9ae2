"""The special sizes of `reshape`."""

import math
from functools import lru_cache

from opsmith._core.aliases import Shape

_INFER, _COPY, _DROP, _COPY_REST, _MERGE, _SPLIT = -1, -2, -3, -4, -5, -6


@lru_cache(maxsize=256)
def decode_shape(codes: Shape, old: Shape, reverse: bool) -> Shape:
    """Return the shape that `codes` make of `old`, or raise ValueError with the reason."""
    if reverse:
        return decode_shape(codes[::-1], old[::-1], False)[::-1]
    sizes, count = _expand(list(codes), list(old)), math.prod(old)
    if _INFER in sizes:
        return _infer(sizes, count)
    if math.prod(sizes) != count:
        raise ValueError(f"it has {math.prod(sizes)} elements, not {count}")
    return tuple(sizes)


def _expand(codes: list[int], axes: list[int]) -> list[int]:
    """Use up both lists. Only -1 is left to work out."""
    sizes: list[int] = []
    while codes:
        code = codes.pop(0)
        if code < _SPLIT:
            raise ValueError(f"{code} is neither a size nor a code from -1 to -6")
        if code >= _INFER:
            sizes.append(code)
            del axes[:1]
        elif code == _COPY_REST:
            sizes += axes
            axes.clear()
        elif len(axes) < (2 if code == _MERGE else 1):
            raise ValueError(f"too few axes are left for {code}")
        elif code == _COPY:
            sizes.append(axes.pop(0))
        elif code == _MERGE:
            sizes.append(axes.pop(0) * axes.pop(0))
        elif code == _SPLIT:
            sizes += _split(axes.pop(0), codes[:2])
            del codes[:2]
        elif (size := axes.pop(0)) != 1:
            raise ValueError(f"{_DROP} drops an axis of size 1, but meets one of size {size}")
    return sizes


def _split(size: int, parts: list[int]) -> Shape:
    if len(parts) < 2 or min(parts) < _INFER:
        raise ValueError(f"{_SPLIT} needs two sizes after it, of which one may be -1")
    if _INFER in parts:
        return _infer(parts, size)
    if math.prod(parts) != size:
        raise ValueError(f"an axis of size {size} cannot be split into {parts[0]} by {parts[1]}")
    return tuple(parts)


def _infer(sizes: list[int], count: int) -> Shape:
    if sizes.count(_INFER) > 1:
        raise ValueError("only one size can be inferred")
    known = -math.prod(sizes)
    if known == 0:
        raise ValueError("-1 cannot be inferred beside a size of 0 (-2 copies an axis)")
    if count % known:
        raise ValueError(f"{count} elements cannot be divided by {known}")
    return tuple(count // known if size == _INFER else size for size in sizes)
