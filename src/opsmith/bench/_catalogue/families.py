"""Input families: which shapes an operator takes, and which of them has a given size."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

from .._cases import Shape

Shapes = tuple[Shape, ...]


class UnfitCaseError(ValueError):
    """The operator cannot take the case's shapes, options, dtype or mode."""


def require(condition: bool, reason: str) -> None:
    if not condition:
        raise UnfitCaseError(reason)


def _largest(*shapes: Shape) -> int:
    return max(map(math.prod, shapes))


@dataclass(frozen=True)
class Family:
    wanted: str  # Completes "it takes ...".
    accepts: Callable[..., bool]
    of_size: Callable[[int], Shapes]  # Shapes of about this many elements.
    partner: Callable[[Shape], Shape] | None = None  # The second shape, where only one is given.
    size: Callable[..., int] = _largest  # Elements in the largest operand or result.
    variants: tuple[Shapes, ...] = ()  # Other arrangements, which a suite runs as well.

    @property
    def count(self) -> int:
        return len(self.of_size(1))

    def fit(self, shapes: Shapes) -> Shapes | None:
        """Return the shapes, completed, or None if they are not of this family."""
        if self.partner and len(shapes) == 1:
            shapes = (*shapes, self.partner(shapes[0]))
        return shapes if len(shapes) == self.count and self.accepts(*shapes) else None


def side(size: int, rank: int = 2) -> int:
    return max(2, round(math.pow(size, 1 / rank)))


def _square(size: int) -> Shapes:
    return ((side(size),) * 2,)


def _two_squares(size: int) -> Shapes:
    return _square(size) * 2


def _vector(size: int) -> Shapes:
    return ((max(2, size),),)


def _even_square(size: int) -> Shapes:
    return ((side(size) // 2 * 2,) * 2,)


def _rows_of(columns: int) -> Callable[[int], Shapes]:
    return lambda size: ((max(2, size // columns), columns),)


def _broadcasts(left: Shape, right: Shape) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(left[::-1], right[::-1], strict=False))


def _broadcast_size(*shapes: Shape) -> int:
    return math.prod(map(max, zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)))


def _multiplies(left: Shape, right: Shape) -> bool:
    inner = right[-2] if len(right) > 1 else right[0]
    return left[-1] == inner and _broadcasts(left[:-2], right[:-2])


def _product_size(left: Shape, right: Shape) -> int:
    rows, columns = math.prod(left[-2:-1]), right[-1] if len(right) > 1 else 1
    return max(_largest(left, right), _broadcast_size(left[:-2], right[:-2]) * rows * columns)


def _transposed(shape: Shape) -> Shape:
    return (*shape[:-2], *shape[:-3:-1])


def _same(shape: Shape) -> Shape:
    return shape


ARRAY = Family("one shape", lambda shape: True, _square)
THICK = Family("one shape with no size under 2", lambda shape: min(shape) > 1, _square)
VECTOR = Family("one 1-D shape of 2 or more", lambda shape: len(shape) == 1 < shape[0], _vector)
MATRIX = Family("one 2-D shape", lambda shape: len(shape) == 2, _square)
MATRICES = Family("one shape of 2 or more axes", lambda shape: len(shape) > 1, _square)
THICK_MATRICES = Family(
    "one shape of 2 or more axes, with no size under 2",
    lambda shape: len(shape) > 1 and min(shape) > 1,
    _square,
)
SQUARE = Family("a square matrix", lambda shape: shape == (shape[0],) * 2, _square)
SQUARES = Family(
    "a square matrix or a stack of them",
    lambda shape: len(shape) > 1 and shape[-1] == shape[-2],
    _square,
    variants=(((4096, 4, 4),),),
)
TALL = Family(
    "a matrix with no more columns than rows",
    lambda shape: len(shape) == 2 and shape[0] >= shape[1],
    _square,
    variants=(((4096, 16),),),
)
EVEN = Family(
    "one shape of 2 or more axes, with even sizes",
    lambda shape: len(shape) > 1 and all(size % 2 == 0 for size in shape),
    _even_square,
)
EVEN_CUBE = Family(
    "one 3-D shape whose last size is even",
    lambda shape: len(shape) == 3 and shape[2] % 2 == 0,
    lambda size: ((side(size // 4), side(size // 4), 4),),
)
TRIPLES = Family("one shape that ends in 3", lambda shape: shape[-1] == 3, _rows_of(3))
POINTS = Family("one shape Nx3", lambda shape: shape[1:] == (3,), _rows_of(3))
OBSERVATIONS = Family(
    "one shape VARIABLESxOBSERVATIONS, with no size under 2",
    lambda shape: len(shape) == 2 and min(shape) > 1,
    _square,
    size=lambda shape: shape[0] * max(shape),
)
# A vector from which a square matrix is made.
EDGE = Family(
    "one 1-D shape",
    lambda shape: len(shape) == 1,
    lambda size: ((side(size),),),
    size=lambda shape: shape[0] ** 2,
)

BROADCAST = Family(
    "one shape, or two that broadcast",
    _broadcasts,
    _two_squares,
    _same,
    _broadcast_size,
    variants=(((256, 256), (256,)), ((256, 256), (256, 1)), ((256, 1), (1, 256))),
)
_product = partial(Family, of_size=_two_squares, partner=_transposed, size=_product_size)
PRODUCT = _product(
    "one shape, or two as in MxK,KxN",
    _multiplies,
    variants=(((256, 256), (256,)), ((256, 16, 16), (256, 16, 16))),
)
MATRIX_PRODUCT = _product(
    "one 2-D shape, or two as in MxK,KxN",
    lambda left, right: len(left) == len(right) == 2 and left[1] == right[0],
)
DOT = _product(
    "one shape of 1 or 2 axes, or two as in MxK,KxN",
    lambda left, right: max(len(left), len(right)) <= 2 and _multiplies(left, right),
    variants=(((256, 256), (256,)), ((65536,), (65536,))),
)
INNER = Family(
    "one shape, or two that end in the same size",
    lambda left, right: left[-1] == right[-1],
    _two_squares,
    _same,
    lambda left, right: _largest(left, right, left[:-1] + right[:-1]),
)
OUTER = Family(
    "one or two 1-D shapes",
    lambda left, right: len(left) == len(right) == 1,
    lambda size: ((side(size),),) * 2,
    _same,
    lambda left, right: left[0] * right[0],
)
KRONECKER = Family(
    "one or two shapes",
    lambda left, right: True,
    lambda size: (*_square(size // 4), (2, 2)),
    lambda shape: (2,) * len(shape),
    lambda left, right: math.prod(left + right),
)
FILTER = Family(
    "one or two 1-D shapes",
    lambda signal, taps: len(signal) == len(taps) == 1,
    lambda size: (*_vector(size), (max(2, min(size, 32)),)),
    lambda shape: (min(shape[0], 32),),
)
