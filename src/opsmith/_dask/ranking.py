"""The first k of a stable order, merged across shards."""

from typing import NamedTuple

import numpy as np

from opsmith import npx
from opsmith._core.aliases import Array


class Ranking(NamedTuple):
    """The first k of a run of shards, or all that it has if those are fewer."""

    values: Array
    indices: Array  # Counted from the run's start, so no task needs the sizes of other shards.
    length: int  # Of the run.


def merge_rankings(axis: int, k: int, ascends: bool, runs: list[Ranking]) -> Ranking:
    """Merge neighbouring runs. They come in order, so a stable choice gives ties to low indices."""
    indices, length = [], 0
    for run in runs:
        indices.append(run.indices + length)
        length += run.length
    values = np.concatenate([run.values for run in runs], axis)
    chosen, order = npx.topk(values, axis, min(k, values.shape[axis]), "both", ascends)
    return Ranking(chosen, np.take_along_axis(np.concatenate(indices, axis), order, axis), length)
