"""Calendar functions."""

from functools import partial

import numpy as np

from ..arguments import Operand
from ..domains import FEW, integers
from ..dtypes import DATES
from ..entry import each

_calendar = partial(each, dtypes=DATES, limit=1024**2)

_DAYS = integers(10_000, 20_000)  # From 1997 to 2024.
_NOT_A_TIME = np.iinfo(np.int64).min
_SOME_DAYS = Operand(lambda draw: np.where(FEW.draw(draw), _DAYS.draw(draw), _NOT_A_TIME))

OPERATORS = [
    *_calendar("is_busday", _DAYS),
    *_calendar("busday_count", _DAYS, integers(20_000, 21_000)),
    *_calendar(
        "busday_offset", _DAYS, integers(-30, 30).typed("int64"), kwargs={"roll": "forward"}
    ),
    *_calendar("isnat", _SOME_DAYS),
]
