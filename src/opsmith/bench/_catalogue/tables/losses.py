"""opsmith's losses."""

from functools import partial

from ..arguments import Operand
from ..domains import X, indices
from ..dtypes import FLOATS
from ..entry import each
from ..families import MATRICES, Family, Shapes, side
from ..judges.values import summed
from ..options import one_of

_npx = partial(each, dtypes=FLOATS, judge=summed, grad=True, namespace="npx")


def _speech_of_size(size: int) -> Shapes:
    steps = side(size // 2)
    return (steps, 2, steps), (2, max(1, min(steps // 4, 40)))


# With two steps for each label, every row can be spelt. Libraries differ on those that cannot.
_SPEECH = Family(
    "STEPSxBATCHxCLASSES,BATCHxLABELS, with 2 or more classes, and 2 or more steps for each label",
    lambda data, label: (
        (len(data), len(label)) == (3, 2)
        and data[1] == label[0]
        and data[2] >= 2
        and data[0] >= 2 * label[1]
    ),
    _speech_of_size,
)
_NOT_BLANK = Operand(lambda draw: draw.rng.integers(1, draw.case.shapes[0][2], draw.shape))
_CLASSES = indices(lambda case: case.shapes[0][-1]).shaped(lambda case: case.shapes[0][:-1])

OPERATORS = [
    *_npx(
        "ctc_loss", X, _NOT_BLANK.second.typed("int64"), family=_SPEECH, limit=1024**2, group="nn"
    ),
    *_npx(
        "softmax_cross_entropy",
        *(X, _CLASSES),
        family=MATRICES,
        options={"reduction": one_of("mean", "sum", "none")},
        group="layers",
    ),
]
