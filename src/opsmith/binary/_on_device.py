"""The binary operators' device forms. Their arguments have passed the CPU's checks."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith._core.aliases import Arguments
from opsmith._core.stored import storage_of
from opsmith.binary import _device_kernels as kernels
from opsmith.binary._bits import PackedBits
from opsmith.binary._device_kernels import Finish
from opsmith.binary._operands import per_channel
from opsmith.devices._arrays import DeviceArray, is_device_array
from opsmith.devices._device import Device
from opsmith.devices._placement import move


def binarize(device: Device, result: Any, arguments: Arguments) -> DeviceArray:
    return kernels.binarize(device, move(arguments["x"], device))


def pack(device: Device, result: PackedBits, arguments: Arguments) -> PackedBits:
    return result._with_storage(kernels.pack(device, move(arguments["x"], device), result.axis))


def unpack(device: Device, result: Any, arguments: Arguments) -> DeviceArray:
    bits = arguments["bits"]
    return kernels.unpack(device, _rows(device, bits), bits.nbits, bits.axis)


def xnor(device: Device, result: PackedBits, arguments: Arguments) -> PackedBits:
    a, b = _rows(device, arguments["a"]), _rows(device, arguments["b"])
    return result._with_storage(kernels.xnor(device, a, b, result.nbits))


def popcount(device: Device, result: Any, arguments: Arguments) -> DeviceArray:
    bits = arguments["bits"]
    finish = Finish(-bits.nbits, 2) if arguments["signed"] else Finish()
    return kernels.product(device, None, _rows(device, bits), finish)


def dense(device: Device, result: Any, arguments: Arguments) -> DeviceArray:
    x, weight = arguments["x"], arguments["weight"]
    scale, bias = (_per_output(device, arguments[name], name) for name in ("scale", "bias"))
    finish = Finish(int(x.shape[-1]), -2, scale, bias)
    return kernels.product(device, _packed(device, x), _packed(device, weight), finish)


def hamming(device: Device, result: Any, arguments: Arguments) -> DeviceArray:
    a, b = _rows(device, arguments["a"]), _rows(device, arguments["b"])
    return kernels.product(device, a, b, Finish())


def _rows(device: Device, operand: Any) -> DeviceArray:
    return move(storage_of(operand), device)


def _packed(device: Device, signs: Any) -> DeviceArray:
    array = _rows(device, signs)
    return array if isinstance(signs, PackedBits) else kernels.pack(device, array, array.ndim - 1)


def _per_output(device: Device, value: Any, name: str) -> Any:
    """Return a scale or a bias as None, a float32 scalar, or a float32 array on the device."""
    if value is None:
        return None
    if not (is_device_array(value) and value.dtype == np.float32 and value.ndim):
        # The host converts, since a device may lack half and double precision.
        value = per_channel(move(value, None), "dense", name)
    return move(value, device) if value.ndim else value[()]
