"""Building the tasks of a lazy call."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.delayed import delayed
from dask.highlevelgraph import HighLevelGraph

from opsmith._core.aliases import Array
from opsmith._core.chunking import Axes, Label, Layout
from opsmith._core.convert import to_array
from opsmith._core.weights import Weight
from opsmith._dask.arguments import AnyArray, DaskArray, LazyCall
from opsmith._dask.chunks import Chunks, cut, flatten, share_chunks, starts_of
from opsmith._dask.layout import check_sizes, keep_weights_whole, label_axes

_MERGED_AT_ONCE = 8


class Parts(NamedTuple):
    """What a function returns for each block of a grid: an array, or a tuple of values."""

    operator: str
    tasks: DaskArray  # With an axis for each of `labels`. Its blocks are those values.
    labels: tuple[Label, ...]
    chunks: Mapping[Label, Chunks]

    def merge(self, label: Label, combine: Callable[[list[Any]], Any]) -> "Parts":
        """Fold the parts along a label in a tree. `combine` gets neighbours, in their order."""
        tasks, at = self.tasks, self.labels.index(label)
        while (count := tasks.numblocks[at]) > 1:
            name = f"{self.operator}-merge-{tokenize(tasks.name, at, combine)}"
            groups = [
                range(count)[i : i + _MERGED_AT_ONCE] for i in range(0, count, _MERGED_AT_ONCE)
            ]
            counts = (*tasks.numblocks[:at], len(groups), *tasks.numblocks[at + 1 :])
            layer: dict[Any, Any] = {
                (name, *place): (
                    combine,
                    [(tasks.name, *place[:at], i, *place[at + 1 :]) for i in groups[place[at]]],
                )
                for place in product(*map(range, counts))
            }
            graph = HighLevelGraph.from_collections(name, layer, [tasks])
            tasks = da.Array(graph, name, [(1,) * n for n in counts], meta=tasks._meta)
        return self._replace(tasks=tasks)

    def assemble(
        self,
        select: Callable[[Any], Array],
        axes: Axes,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> DaskArray:
        """Return the array whose blocks `select` makes of the parts.

        `shape` is read only for the axes that have no label.
        """
        sizes = zip(axes, shape, strict=True)
        chunks = [(size,) if label is None else self.chunks[label] for label, size in sizes]
        indices = _indices(axes, "result")
        given = _indices(self.labels, "parts")
        by_index = dict(zip(indices, chunks, strict=True))
        return da.blockwise(
            partial(_select, select),
            indices,
            self.tasks,
            given,
            name=f"{self.operator}-{tokenize(self.tasks.name, select, indices)}",
            new_axes={index: each for index, each in by_index.items() if index not in given},
            adjust_chunks=by_index,
            align_arrays=False,
            meta=np.empty((0,) * len(axes), dtype),
        )


def map_grid(
    operator: str,
    function: Callable[..., Any],
    operands: Mapping[str, AnyArray],
    labelled: Mapping[str, Axes],
    whole: Collection[Label] = (),
    *,
    locate: bool = False,
) -> Parts:
    """Call `function` with a dict of NumPy blocks, for each combination of the labels' chunks.

    With `locate`, it also gets a dict of where the block starts along each chunked label.
    A prepared weight is one value of the graph, which a worker receives and packs once.
    """
    weights = {name: each for name, each in operands.items() if type(each) is Weight}
    labelled = {name: axes for name, axes in labelled.items() if name not in weights}
    check_sizes(operator, operands, labelled)
    chunks = share_chunks(operands, labelled, whole)
    labels = tuple(label for label in chunks if label not in whole)
    grid = _indices(labels, "parts")
    arrays = [cut(operands[name], axes, chunks) for name, axes in labelled.items()]
    indices = [_indices(axes, name) for name, axes in labelled.items()]
    if locate:
        arrays += [da.from_array(np.array(starts_of(chunks[label])), 1) for label in labels]
        indices += [(index,) for index in grid]
    constants = [delayed(each, f"weight-{tokenize(each)}") for each in weights.values()]
    task = partial(_run, operator, function, tuple(weights), labelled, labels if locate else None)
    names = [each.key for each in constants] + [array.name for array in arrays]
    tasks = da.blockwise(
        task,
        grid,
        *(each for constant in constants for each in (constant, None)),
        *(each for pair in zip(arrays, indices, strict=True) for each in pair),
        name=f"{operator}-blocks-{tokenize(task, grid, names)}",
        adjust_chunks=dict.fromkeys(grid, 1),
        align_arrays=False,
        meta=np.empty((0,) * len(grid), object),
    )
    return Parts(operator, tasks, labels, chunks)


def by_blocks(lazy: LazyCall) -> Any:
    """Return the lazy result, or tuple of results, of an operator whose blocks are independent."""
    described, layout = lazy.check()
    function = partial(call, lazy.record.function, lazy.options)
    return apply(lazy.name, function, lazy.operands, layout, described)


def apply(
    operator: str,
    function: Callable[[dict[str, Array]], Any],
    operands: Mapping[str, AnyArray],
    layout: Layout,
    described: Any,
) -> Any:
    """Return the results that are described, as `function` computes them a block at a time."""
    if layout.is_flat:
        operands = {name: flatten(array, operator, name) for name, array in operands.items()}
    layout = keep_weights_whole(layout, operands)
    labelled = label_axes(operator, operands, layout)
    parts = map_grid(operator, function, operands, labelled, layout.whole)
    if not isinstance(described, tuple):
        return parts.assemble(np.asarray, layout.outputs[0], described.shape, described.dtype)
    return tuple(
        parts.assemble(partial(entry, at), layout.outputs[at], each.shape, each.dtype)
        for at, each in enumerate(described)
    )


def call(op: Callable[..., Any], options: Mapping[str, Any], blocks: Mapping[str, Array]) -> Any:
    return op(**blocks, **options)


def entry(at: int, part: tuple[Array, ...]) -> Array:
    return part[at]


def _indices(axes: Axes, owner: str) -> tuple[str, ...]:
    """Return Dask's index for each axis. One that has no label gets an index of its own."""
    return tuple(
        f"{owner}[{axis}]" if label is None else f"<{label}>" for axis, label in enumerate(axes)
    )


def _only(value: Any) -> Any:
    """Dask wraps a block in a list for each of its axes that the task's result lacks."""
    while type(value) is list:
        (value,) = value
    return value


def _select(select: Callable[[Any], Array], part: Any) -> Array:
    return select(_only(part))


def _run(
    operator: str,
    function: Callable[..., Any],
    weight_names: tuple[str, ...],
    labelled: Mapping[str, Axes],
    located: tuple[Label, ...] | None,
    *values: Any,
) -> Any:
    weights, values = dict(zip(weight_names, values, strict=False)), values[len(weight_names) :]
    given = zip(labelled, map(_only, values), strict=False)
    blocks = {name: to_array(value, operator, name) for name, value in given}
    # Chunks of unknown size meet only here, where one of size 1 might be broadcast in silence.
    check_sizes(operator, blocks, labelled)
    if located is None:
        return function(blocks | weights)
    starts = (int(start[0]) for start in values[len(labelled) :])
    return function(blocks | weights, dict(zip(located, starts, strict=True)))
