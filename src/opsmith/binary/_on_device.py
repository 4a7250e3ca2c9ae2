"""The binary operators for device arrays, and for NumPy arrays sent to a device.

These make the checks that the native code makes on the CPU.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith._convert import to_builtin
from opsmith.binary._bits import PackedBits, storage_of, wrap
from opsmith.binary._operands import (
    check_signed,
    code_rows,
    per_channel,
    require_packed,
    split,
    xnor_axis,
)
from opsmith.devices import _binary, _placement
from opsmith.devices._arrays import DeviceArray, is_device_array
from opsmith.devices._binary import Finish
from opsmith.devices._device import Device
from opsmith.devices._placement import move, to_operand

# Results are int32. The native code has the same limit.
_MAX_BITS = 2**31 - 2


def run(function: Callable[..., Any], device: object, out: Any, **arguments: Any) -> Any:
    """Run a public function on `device`. The result is on a device if any argument is."""
    operator = function.__name__
    with _placement.errors_of(operator):
        arrays = [storage_of(value) for value in arguments.values()]
        home, worker = _placement.home_of(*arrays), _placement.resolve(device, *arrays)
        if worker is None:
            result = function(**{name: _moved(value, None) for name, value in arguments.items()})
        else:
            result = _OPERATORS[operator](worker, **arguments)
        result = _moved(result, home)
        if out is None:
            return result
        # Last, so that `out` is untouched by any failure, and may overlap an operand.
        _placement.check_out(operator, out, home, tuple(result.shape), result.dtype)
        _placement.fill_out(out, result, home)
        return out


def _moved(value: Any, target: Device | None) -> Any:
    if isinstance(value, PackedBits):
        return value._with_storage(move(value._bytes, target))
    return move(value, target)


def _binarize(device: Device, x: object) -> DeviceArray:
    return _binary.binarize(device, move(_numbers(x, "binarize", "x"), device))


def _pack(device: Device, x: object, axis: object) -> PackedBits:
    array = _numbers(x, "pack", "x")
    along = to_builtin(axis, "pack", "axis")
    if type(along) is not int:
        raise TypeError(f"axis must be an integer, got {axis!r}")
    if not -array.ndim <= along < array.ndim:
        raise np.exceptions.AxisError(along, array.ndim, "pack")
    along %= array.ndim
    return wrap(_binary.pack(device, move(array, device), along), int(array.shape[along]), along)


def _unpack(device: Device, bits: object) -> DeviceArray:
    bits = require_packed(bits, "unpack", "bits")
    return _binary.unpack(device, move(bits._bytes, device), bits.nbits, bits.axis)


def _xnor(device: Device, a: object, b: object) -> PackedBits:
    a, b = require_packed(a, "xnor", "a"), require_packed(b, "xnor", "b")
    axis = xnor_axis(a, b)
    rows = _binary.xnor(device, move(a._bytes, device), move(b._bytes, device), a.nbits)
    return wrap(rows, a.nbits, axis)


def _popcount(device: Device, bits: object, signed: object) -> DeviceArray:
    bits = require_packed(bits, "popcount", "bits")
    if not isinstance(signed, int | np.integer | np.bool_) or signed not in (0, 1):
        raise TypeError(f"signed must be True or False, got {signed!r}")
    _check_countable(bits.nbits, "bits")
    finish = Finish(-bits.nbits, 2) if signed else Finish()
    return _binary.product(device, None, move(bits._bytes, device), finish)


def _dense(device: Device, x: object, weight: object, scale: object, bias: object) -> DeviceArray:
    signs, weights = _signs(x, "x"), _signs(weight, "weight")
    if not signs.ndim:
        raise ValueError("x must have at least 1 axis, got 0")
    inputs = int(signs.shape[-1])
    if weights.ndim != 2 or weights.shape[1] != inputs:
        raise ValueError(
            f"weight must have shape (outputs, {inputs}) for x of shape {signs.shape}, "
            f"got {weights.shape}"
        )
    _check_countable(inputs, "x")
    finish = Finish(
        inputs,
        -2,
        _per_output(device, scale, "scale", weights.shape[0]),
        _per_output(device, bias, "bias", weights.shape[0]),
    )
    return _binary.product(device, _packed(device, signs), _packed(device, weights), finish)


def _hamming(device: Device, a: object, b: object) -> DeviceArray:
    operands = code_rows("hamming", to_operand, a=a, b=b)
    for name, rows in zip("ab", operands, strict=True):
        if rows.ndim not in (1, 2):
            raise ValueError(f"{name} must have 1 or 2 axes, got shape {rows.shape}")
        _check_countable(8 * rows.shape[-1], name)
    return _binary.product(device, move(operands[0], device), move(operands[1], device), Finish())


def _numbers(value: object, operator: str, name: str) -> Any:
    array = to_operand(value, operator, name)
    check_signed(array.dtype, operator, name)
    return array


def _signs(value: object, name: str) -> Any:
    """Return a dense layer's operand as an array of numbers, or as bits packed on the last axis."""
    _, nbits = split(value, "dense", name)
    return _numbers(value, "dense", name) if nbits is None else value


def _packed(device: Device, signs: Any) -> DeviceArray:
    array = move(storage_of(signs), device)
    return array if isinstance(signs, PackedBits) else _binary.pack(device, array, array.ndim - 1)


def _per_output(device: Device, value: Any, name: str, outputs: int) -> Any:
    """Return a scale or a bias as None, a float32 scalar, or a float32 array on the device."""
    if value is None:
        return None
    if not (is_device_array(value) and value.dtype == np.float32 and value.ndim):
        # The host converts, since a device may lack half and double precision.
        value = per_channel(move(value, None), "dense", name)
    if not value.ndim:
        return value[()]
    if value.shape != (outputs,):
        raise ValueError(
            f"{name} must be a scalar or have shape ({outputs},), one per output channel, "
            f"got {value.shape}"
        )
    return move(value, device)


def _check_countable(nbits: int, name: str) -> None:
    if nbits > _MAX_BITS:
        raise ValueError(f"{name} has {nbits} bits a row, too many for an int32 result")


_OPERATORS: dict[str, Callable[..., Any]] = {
    "binarize": _binarize,
    "pack": _pack,
    "unpack": _unpack,
    "xnor": _xnor,
    "popcount": _popcount,
    "dense": _dense,
    "hamming": _hamming,
}
