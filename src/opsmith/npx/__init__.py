"""Neural-network operators on NumPy arrays, with the names and the maths of MXNet's `npx`.

Every operator takes any memory layout, lists and CPU DLPack tensors, and returns a NumPy array.
float32 and float64 are native, float16 is computed in float32, and integers take the dtype of
the float operands, or float64. `out=` must have the result's shape and dtype, and may overlap
an input. With a Dask array among the operands, the result is a lazy Dask array.
"""

import typing as _typing

from opsmith.npx._activation import *
from opsmith.npx._anchors import *
from opsmith.npx._attention import *
from opsmith.npx._batch_norm import *
from opsmith.npx._boxes import *
from opsmith.npx._convolution import *
from opsmith.npx._cross_entropy import *
from opsmith.npx._ctc import *
from opsmith.npx._dense import *
from opsmith.npx._dropout import *
from opsmith.npx._files import *
from opsmith.npx._indexing import *
from opsmith.npx._layer_norm import *
from opsmith.npx._mxnet import *
from opsmith.npx._nd_indexing import *
from opsmith.npx._norms import *
from opsmith.npx._pad import *
from opsmith.npx._pooling import *
from opsmith.npx._regions import *
from opsmith.npx._resize import *
from opsmith.npx._rnn import *
from opsmith.npx._rope import *
from opsmith.npx._sequences import *
from opsmith.npx._shapes import *
from opsmith.npx._slices import *
from opsmith.npx._softmax import *
from opsmith.npx._sorting.operators import *
from opsmith.npx._special import *

# Each family lists its own names. A type checker follows those lists by itself.
if not _typing.TYPE_CHECKING:
    __all__ = sorted(name for name in dir() if not name.startswith("_"))

# Kept out of that list, so that `import *` does not hide Python's own `random`.
from opsmith.npx import random as random
