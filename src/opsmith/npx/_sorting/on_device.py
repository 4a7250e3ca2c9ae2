"""`sort`, `argsort` and `topk` on a device."""

import math
from typing import Any

from opsmith.devices._device import Device
from opsmith.devices._placement import move
from opsmith.npx._sorting.merge_sort import MAX_LENGTH, MergeSort, Results

_FIELDS = {
    "value": ["values"],
    "indices": ["indices"],
    "both": ["values", "indices"],
    "mask": ["mask"],
}


def rank(
    device: Device, array: Any, axis: Any, k: int, ret_typ: str, ascends: bool, described: Any
) -> Any:
    """Return the results that are described, packed. A negative `k` takes whole rows."""
    each = described if ret_typ == "both" else [described]
    dtypes = {field: result.dtype for field, result in zip(_FIELDS[ret_typ], each, strict=True)}
    shape = each[0].shape
    if math.prod(shape):
        along = None if axis is None else int(axis) % array.ndim
        results = _rank_rows(device, array, along, shape, k, ascends, dtypes)
    else:
        results = [device.empty(shape, dtype) for dtype in dtypes.values()]
    return tuple(results) if ret_typ == "both" else results[0]


def _rank_rows(
    device: Device,
    array: Any,
    axis: int | None,
    shape: tuple[int, ...],
    k: int,
    ascends: bool,
    dtypes: dict[str, Any],
) -> list[Any]:
    dtype = array.dtype.newbyteorder("=")
    n = int(array.size if axis is None else array.shape[axis])
    device.check_fits(int(array.size) * dtype.itemsize)
    if n > MAX_LENGTH:
        raise ValueError(f"a device sorts at most {MAX_LENGTH} elements a row, but got {n}")

    # The kernels want the axis last. The order of the other axes does not matter, so a swap, which
    # is its own inverse, will do.
    order = list(range(len(shape)))
    if axis is not None:
        order[axis], order[-1] = order[-1], order[axis]
    is_moved = axis is not None and math.prod(shape[axis + 1 :]) > 1
    row_shape = tuple(shape[position] for position in order) if is_moved else shape
    results = {name: device.empty(row_shape, kind) for name, kind in dtypes.items()}
    data = move(array, device)
    data = device.packed(data.transpose(order) if is_moved else data)
    MergeSort(device, dtype).run(data, n, n if k < 0 else k, ascends, Results(**results))
    return [device.packed(r.transpose(order)) if is_moved else r for r in results.values()]
