"""Dropout, with a mask for each block that the call's key and the block's place decide."""

from functools import partial
from typing import Any

import numpy as np

from opsmith._dask.arguments import DaskArray
from opsmith._dask.graph import map_grid
from opsmith._dask.layers import Operands, Options
from opsmith._dask.layout import Label, stand_in
from opsmith._typing import Array
from opsmith.npx._dropout import _draw_key, _drop, _mask_shape


def dropout(operands: Operands, options: Options) -> DaskArray:
    data, p, shared = operands["data"], options["p"], options["axes"]
    trial = _drop(stand_in((0,) * data.ndim, data.dtype), p, shared, None, None)
    key = _draw_key(options["mode"], options["rng"], options["training"])
    axes = range(data.ndim)
    function = partial(_drop_block, p, shared, key)
    parts = map_grid("dropout", function, operands, {"data": axes}, locate=True)
    return parts.assemble(np.asarray, axes, trial.shape, trial.dtype)


def _drop_block(
    p: float, shared: Any, key: int | None, blocks: dict[str, Array], starts: dict[Label, int]
) -> Array:
    if key is not None:
        place = tuple(starts.values())
        # Blocks that differ only along the shared axes must draw the same mask.
        place = place if shared is None else _mask_shape(place, shared)
        key = int(np.random.SeedSequence(key, spawn_key=place).generate_state(1, np.uint64)[0]) >> 1
    return _drop(blocks["data"], p, shared, key, None)
