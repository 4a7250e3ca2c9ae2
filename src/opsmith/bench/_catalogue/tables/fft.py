"""`numpy.fft`'s functions."""

from functools import partial

from ..._cases import Case
from ..arguments import SIZE, axis_length
from ..domains import X, Z
from ..dtypes import FLOAT64, WIDE_FLOATS, WIDE_INEXACT
from ..entry import each
from ..families import THICK, THICK_MATRICES, VECTOR, require
from ..judges.values import summed, within
from ..options import LAST_AXIS

_transform = partial(each, dtypes=WIDE_INEXACT, judge=summed)


def _check_spectrum(case: Case) -> None:
    require(axis_length(case) > 1, "half a spectrum needs at least 2 points")


OPERATORS = [
    *_transform("fft.fft", X, options=LAST_AXIS),
    *_transform("fft.ifft", Z, options=LAST_AXIS),
    *_transform("fft.rfft fft.ihfft", X, dtypes=WIDE_FLOATS, options=LAST_AXIS),
    *_transform("fft.irfft fft.hfft", Z, options=LAST_AXIS, check=_check_spectrum),
    *_transform("fft.fft2", X, family=THICK_MATRICES),
    *_transform("fft.ifft2 fft.irfft2", Z, family=THICK_MATRICES),
    *_transform("fft.rfft2", X, dtypes=WIDE_FLOATS, family=THICK_MATRICES),
    *_transform("fft.fftn", X),
    *_transform("fft.ifftn fft.irfftn", Z, family=THICK),
    *_transform("fft.rfftn", X, dtypes=WIDE_FLOATS),
    *each("fft.fftshift fft.ifftshift", X, grad=True),
    *each("fft.fftfreq fft.rfftfreq", SIZE, dtypes=FLOAT64, judge=within(0), family=VECTOR),
]
