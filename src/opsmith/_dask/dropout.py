"""Dropout, with a mask for each block that the call's key and the block's place decide."""

from functools import partial
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith._core.chunking import Label
from opsmith._dask.arguments import DaskArray, LazyCall
from opsmith._dask.graph import map_grid
from opsmith.npx._dropout import draw_key, drop, mask_shape


def dropout(lazy: LazyCall) -> DaskArray:
    (described, layout), options = lazy.check(), lazy.options
    key = draw_key(options["mode"], options["rng"], options["training"])
    function = partial(_drop_block, options["p"], options["axes"], key)
    parts = map_grid(lazy.name, function, lazy.operands, layout.inputs, locate=True)
    return parts.assemble(np.asarray, layout.outputs[0], described.shape, described.dtype)


def _drop_block(
    p: float, shared: Any, key: int | None, blocks: dict[str, Array], starts: dict[Label, int]
) -> Array:
    if key is not None:
        place = tuple(starts.values())
        # Blocks that differ only along the shared axes must draw the same mask.
        place = place if shared is None else mask_shape(place, shared)
        key = int(np.random.SeedSequence(key, spawn_key=place).generate_state(1, np.uint64)[0]) >> 1
    return drop(blocks["data"], p, shared, key, None)
