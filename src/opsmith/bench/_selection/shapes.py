"""Shapes as people write them, and shapes drawn at random."""

import math
import random
import re

from .._cases import Shape
from .._catalogue.families import Shapes
from .._errors import UsageError
from .case_builder import MAX_RANK

_SIZE = r"[1-9][0-9]{0,17}"
_SHAPE = rf"{_SIZE}(x{_SIZE}){{0,{MAX_RANK - 1}}}"
_RANDOM = re.compile(r"random(?::(?P<count>[1-9][0-9]{0,2})(?::(?P<seed>[0-9]{1,18}))?)?")
_RANDOM_COUNT = 6
_LARGEST_RANDOM = 4_000_000


def is_random(text: str) -> bool:
    return _RANDOM.fullmatch(_tidy(text)) is not None


def parse_shapes(text: str) -> list[Shapes]:
    """Return the operands' shapes for each case that the text asks for."""
    tidy = _tidy(text)
    if match := _RANDOM.fullmatch(tidy):
        rng = random.Random(int(match["seed"] or 0))
        return [(_draw_shape(rng),) for _ in range(int(match["count"] or _RANDOM_COUNT))]
    if not re.fullmatch(rf"{_SHAPE}(,{_SHAPE})*", tidy):
        raise UsageError(
            f"--shape {text!r} is not a shape. Write positive sizes as in 64x128, "
            "two operands as in 64x128,32x128, or random[:COUNT[:SEED]]."
        )
    return [tuple(tuple(map(int, part.split("x"))) for part in tidy.split(","))]


def _tidy(text: str) -> str:
    text = text.strip().lower().replace("\N{MULTIPLICATION SIGN}", "x")
    return re.sub(r"\s*([x,])\s*", r"\1", text)


def _draw_shape(rng: random.Random) -> Shape:
    """Draw the size evenly on a log scale, and share it out among one to four axes."""
    log_size = rng.uniform(math.log(4), math.log(_LARGEST_RANDOM))
    weights = [rng.uniform(1, 3) for _ in range(rng.randint(1, 4))]
    return tuple(max(2, int(math.exp(log_size * weight / sum(weights)))) for weight in weights)
