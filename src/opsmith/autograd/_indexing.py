"""Faster gradients for `traced[index]`, which replace those of `autograd` and equal them.

It adds a slice's gradient with `np.add.at`, an element at a time. For each entry taken from a dict
or a list it describes all the entries, which for a model's parameters is quadratic.
"""

from collections.abc import Callable
from types import EllipsisType, NoneType
from typing import Any

import numpy as np
from autograd.builtins import container_take, container_untake
from autograd.extend import SparseObject, defvjp, vspace
from autograd.numpy.numpy_boxes import ArrayBox
from autograd.numpy.numpy_vjps import untake

from opsmith._core.aliases import Array

# Indices of these types give a view, and so name no element twice.
_BASIC = {int, slice, EllipsisType, NoneType}


def register() -> None:
    defvjp(ArrayBox.__getitem__, _array_vjp)
    defvjp(container_take, _container_vjp)


def _array_vjp(result: Any, array: Any, index: Any) -> Callable[[Any], Any]:
    is_basic = _BASIC.issuperset(map(type, index if type(index) is tuple else [index]))

    def vjp(grad: Any) -> Any:
        space = vspace(array)
        if not (is_basic and type(grad) is np.ndarray and grad.dtype.kind == "f"):
            return untake(grad, index, space)

        def add_to(total: Array) -> Array:
            total[index] += grad
            return total

        return SparseObject(space, add_to)

    return vjp


class _LazySpace:
    """A container's vector space, of which `autograd` needs one, to make the first zeros."""

    def __init__(self, container: Any) -> None:
        self._container = container

    def __getattr__(self, name: str) -> Any:
        return getattr(vspace(self._container), name)


def _container_vjp(result: Any, container: Any, index: Any) -> Callable[[Any], Any]:
    # A scalar cannot be added to in place, and a traced value needs a traced sum.
    is_array = type(result) is np.ndarray and result.ndim > 0

    def vjp(grad: Any) -> Any:
        if not (is_array and type(grad) is np.ndarray):
            return container_untake(grad, index, vspace(container))

        def add_to(totals: Any) -> Any:
            np.add(totals[index], grad, out=totals[index])
            return totals

        return SparseObject(_LazySpace(container), add_to)

    return vjp
