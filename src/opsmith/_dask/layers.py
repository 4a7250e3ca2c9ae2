"""The layouts of the operators whose blocks need nothing of one another.

Each function takes the operator's name, its operands and its options, and may drop an option that
it has checked. Whatever it leaves unchecked, the operator refuses when it is tried out.
"""

from typing import Any, TypeAlias

from opsmith._dask.arguments import AnyArray, as_integer, is_set, to_axis
from opsmith._dask.layout import Axes, Label, Layout

Operands: TypeAlias = dict[str, AnyArray]
Options: TypeAlias = dict[str, Any]


def elementwise(operator: str, operands: Operands, options: Options) -> Layout:
    axes = range(operands["data"].ndim)
    return Layout({"data": axes}, [axes])


def leaky_relu(operator: str, operands: Operands, options: Options) -> Layout:
    axes = range(operands["data"].ndim)
    inputs: dict[str, Axes] = {"data": axes}
    if (gamma := operands.get("gamma")) is not None and gamma.shape not in ((), (1,)):
        inputs["gamma"] = [1] if gamma.ndim == 1 and len(axes) > 1 else axes
    return Layout(inputs, [axes], broadcast=["gamma"])


def softmax(operator: str, operands: Operands, options: Options) -> Layout:
    data = operands["data"]
    if data.ndim == 0:
        return Layout({}, [()])
    axis = to_axis(-1 if options["axis"] is None else options["axis"], data, operator, "data")
    axes = range(data.ndim)
    inputs = {"data": axes, "mask": axes, "length": _per_row(operands.get("length"), data, axis)}
    return Layout(inputs, [axes], whole=[axis], broadcast=["mask"], trial_size=1)


def layer_norm(operator: str, operands: Operands, options: Options) -> Layout:
    data = operands["data"]
    axis = to_axis(-1 if options["axis"] is None else options["axis"], data, operator, "data")
    axes, rows = range(data.ndim), _around(data, axis)
    return Layout({"data": axes, "gamma": [axis], "beta": [axis]}, [axes, rows, rows], [axis])


def group_norm(operator: str, operands: Operands, options: Options) -> Layout:
    axes = _only(operands["data"], 0)
    return Layout({"data": axes}, [axes, (0, None), (0, None)])


def convolution(operator: str, operands: Operands, options: Options) -> Layout:
    _drop_unused_bias(operator, operands, options)
    axes = _only(operands["data"], 0)
    return Layout({"data": axes}, [axes])


def pooling(operator: str, operands: Operands, options: Options) -> Layout:
    data, layout = operands["data"], options["layout"]
    axes = _only(data, 0, data.ndim - 1 if isinstance(layout, str) and layout[-1:] == "C" else 1)
    return Layout({"data": axes}, [axes])


def fully_connected(operator: str, operands: Operands, options: Options) -> Layout:
    _drop_unused_bias(operator, operands, options)
    x = operands["x"]
    rows = range(min(x.ndim, 1) if is_set(options["flatten"], operator, "flatten") else x.ndim - 1)
    hidden = _weight_label(operator, operands["weight"], 0, options, "num_hidden")
    inputs: dict[str, Axes] = {"x": _only(x, *rows), "weight": (hidden, None), "bias": [hidden]}
    return Layout(inputs, [(*rows, hidden)])


def batch_dot(operator: str, operands: Operands, options: Options) -> Layout:
    batch = range(operands["a"].ndim - 2)
    inputs = {}
    for name, matrix in (("a", ("rows", "depth")), ("b", ("depth", "columns"))):
        flag = f"transpose_{name}"
        inputs[name] = (
            *batch,
            *(matrix[::-1] if is_set(options[flag], operator, flag) else matrix),
        )
    return Layout(inputs, [(*batch, "rows", "columns")], whole=["depth"])


def pick(operator: str, operands: Operands, options: Options) -> Layout:
    data = operands["data"]
    axis = to_axis(options["axis"], data, operator, "data")
    axes = _around(data, axis)
    keeps = data.ndim == 1 or is_set(options["keepdims"], operator, "keepdims")
    inputs = {"data": axes, "index": _per_row(operands["index"], data, axis)}
    return Layout(inputs, [axes if keeps else _per_row(None, data, axis)], trial_size=1)


def one_hot(operator: str, operands: Operands, options: Options) -> Layout:
    axes = range(operands["data"].ndim)
    return Layout({"data": axes}, [(*axes, None)])


def embedding(operator: str, operands: Operands, options: Options) -> Layout:
    axes = range(operands["data"].ndim)
    width = _weight_label(operator, operands["weight"], 1, options, "output_dim")
    return Layout({"data": axes, "weight": (None, width)}, [(*axes, width)], trial_size=1)


def _only(array: AnyArray, *chunked: int) -> Axes:
    return [axis if axis in chunked else None for axis in range(array.ndim)]


def _around(array: AnyArray, whole: int) -> Axes:
    return [None if axis == whole else axis for axis in range(array.ndim)]


def _per_row(operand: AnyArray | None, data: AnyArray, axis: int) -> Axes:
    """Return the axes of an operand shaped like `data`, with `axis` removed or of size 1."""
    if operand is not None and operand.ndim == data.ndim:
        return _around(data, axis)
    return [other for other in range(data.ndim) if other != axis]


def _drop_unused_bias(operator: str, operands: Operands, options: Options) -> None:
    if is_set(options["no_bias"], operator, "no_bias"):
        operands.pop("bias", None)


def _weight_label(
    operator: str, weight: AnyArray, axis: int, options: Options, option: str
) -> Label | None:
    """Return a label for an axis whose size an option may state, unless the option is wrong."""
    stated = options[option]
    size = weight.shape[axis] if weight.ndim == 2 else None
    if stated is not None and as_integer(stated, operator, option) != size:
        return None
    options[option] = None  # It would not fit a block.
    return option
