"""Elementwise kernels, block by block."""

import math
from functools import partial
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith._core.chunking import Label, Layout
from opsmith._dask.arguments import refuse_placement, require_known, to_operand
from opsmith._dask.graph import entry, map_grid
from opsmith._dask.layout import label_axes
from opsmith.kernels import ElementwiseKernel, elementwise
from opsmith.kernels._call import _is_number, bind_elementwise, refuse_half_pointers
from opsmith.kernels._compiler import reads_own_files
from opsmith.kernels._definition import Definition, Returns

_POSITION = "_opsmith_position"


def run_elementwise(
    kernel: ElementwiseKernel, args: tuple[Any, ...], size: object, device: object
) -> Any:
    definition, operator = kernel._definition, kernel.name
    refuse_placement(operator, None, device)
    _refuse_whole_loops(definition, len(args), size)
    names = [parameter.name for parameter in definition.inputs]
    operands = {
        name: to_operand(value, operator, name)
        for name, value in zip(names, args, strict=False)
        if not _is_number(value)
    }
    trials = list(args)
    for name, array in operands.items():
        shape = [1 if math.isnan(n) else n for n in array.shape]
        trials[names.index(name)] = np.broadcast_to(np.zeros((), array.dtype), shape)
    call = bind_elementwise(definition, tuple(trials), None)
    refuse_half_pointers(definition, call)

    axes = range(len(call.shape))
    inputs, outputs = call.operands[: len(names)], call.operands[len(names) :]
    looped = {o.parameter.name: axes[len(axes) - len(o.shape) :] for o in inputs if o.is_broadcast}
    labelled = label_axes(operator, operands, Layout(looped, broadcast=looped))
    arguments: dict[str, Any] = kernel._arguments | {"return_tuple": True}
    # The macros of a header may name `i`.
    sees_position = "i" in definition.words or reads_own_files(definition)
    if sees_position:
        for name, own in looped.items():
            for axis in range(len(own)):
                require_known(operands[name], axis, operator, name)
        arguments |= _with_position(definition, arguments["in_params"])
    values = {o.parameter.name: o.value if o.is_scalar else None for o in inputs}
    function = partial(_run_block, arguments, list(values.items()), tuple(looped), call.shape)
    parts = map_grid(operator, function, operands, labelled, locate=sees_position)
    results = tuple(
        parts.assemble(partial(entry, at), axes, call.shape, output.dtype)
        for at, output in enumerate(outputs)
    )
    return results[0] if definition.returns == Returns.FIRST else results


def _refuse_whole_loops(definition: Definition, given: int, size: object) -> None:
    """Raise for a call whose blocks would not add up to the same call on one machine."""
    outputs = definition.outputs
    if not outputs or definition.returns == Returns.NOTHING or any(o.is_raw for o in outputs):
        raise TypeError(
            "on Dask arrays a kernel must return its outputs, and none of them may be raw; "
            "compute the arrays first, or make the call on each block with dask.array.map_blocks"
        )
    if given == len(definition.parameters):
        raise TypeError(
            "outputs cannot be passed beside a Dask array, whose results are lazy; leave them "
            "out, and give each the type of an input or a named dtype"
        )
    if size is not None:
        raise ValueError(
            "size cannot go with a Dask array; give the loop its length and its chunks by an "
            "input that is not raw, such as dask.array.arange(size, chunks=...)"
        )
    if names := sorted({"_ind"} & definition.words | {f"_raw_{n}" for n in definition.exposed}):
        raise ValueError(
            f"the code uses {names[0]}, which would describe one block of a Dask array; "
            "pass the sizes as inputs, and derive the coordinates from i"
        )


def _with_position(definition: Definition, in_params: str) -> dict[str, str]:
    """Return the arguments of a kernel that takes `i` as one more input."""
    # With `_ind` hidden, a header's macro that uses it fails to compile.
    opening = f"ptrdiff_t i = {_POSITION}; struct {{}} _ind; {{"
    gap = "\n" if "#" in definition.words else " "  # Errors keep their line numbers if they can.
    return {
        "in_params": f"{in_params}, int64 {_POSITION}",
        "operation": f"{opening}{gap}{definition.sections['operation']}\n;}}",
    }


def _run_block(
    arguments: dict[str, Any],
    scalars: list[tuple[str, Any]],
    looped: tuple[str, ...],
    shape: tuple[int, ...],
    blocks: dict[str, Array],
    starts: dict[Label, int] | None = None,
) -> Any:
    values = [blocks.get(name, scalar) for name, scalar in scalars]
    if starts is not None:
        sizes = np.broadcast_shapes(*(blocks[name].shape for name in looped))
        positions = np.zeros((), np.int64)
        for axis, size in enumerate(sizes):
            along = np.arange(starts[axis], starts[axis] + size)
            positions = np.add.outer(positions * shape[axis], along)
        values.append(positions)
    # Memoised, so that a worker loads the kernel once and not for every task.
    return elementwise(**arguments)(*values)
