"""What each operator takes: its inputs for a case, and its options for a shape from the user."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ._cases import Case, Options, Shape
from ._inputs import Input, indices, normal, uniform


class UnfitCaseError(ValueError):
    """The operator cannot take the case's shapes or axis."""


@dataclass(frozen=True)
class Operator:
    inputs: Callable[[Case], list[Input]]
    variants: Callable[..., list[Options]]  # From the shapes to the options to run them with.
    example: str  # A value for `--shape`.

    @property
    def shape_count(self) -> int:
        return self.example.count(",") + 1


def describe_inputs(case: Case) -> list[Input]:
    """Return the case's inputs, not yet drawn, or raise UnfitCaseError."""
    if "axis" in case.options:
        axis, rank = case.options["axis"], len(case.shapes[0])
        _require(-rank <= axis < rank, f"axis {axis} is out of range for {rank}-D data")
    return OPERATORS[case.operator].inputs(case)


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise UnfitCaseError(reason)


def _weight(shape: Shape, fan_in: int) -> Input:
    """Scale as a network's weights are, so that sums stay within float16's range."""
    return normal(shape, 1 / math.sqrt(fan_in))


def _plain_inputs(case: Case) -> list[Input]:
    return [normal(shape) for shape in case.shapes]


def _batch_norm_inputs(case: Case) -> list[Input]:
    (data,) = case.shapes
    channels = (data[case.options["axis"]],)
    gamma = beta = mean = normal(channels)
    return [normal(data), gamma, beta, mean, uniform(channels, 0.5, 2.0)]


def _fully_connected_inputs(case: Case) -> list[Input]:
    data, weight = case.shapes
    fits = len(data) == len(weight) == 2 and data[1] == weight[1]
    _require(fits, "the data must be BATCHxINPUTS and the weight OUTPUTSxINPUTS")
    return [normal(data), _weight(weight, weight[1]), normal(weight[:1])]


def _pick_inputs(case: Case) -> list[Input]:
    (data,) = case.shapes
    axis = case.options["axis"] % len(data)
    return [normal(data), indices((*data[:axis], 1, *data[axis + 1 :]), data[axis])]


def _require_image(data: Shape, kernel: Shape) -> None:
    _require(3 <= len(data) <= 5, "the data must be batch, channels and 1 to 3 more axes")
    _require(len(kernel) == len(data) - 2, "the weight must have as many axes as the data")


def _require_window(case: Case, kernel: Shape) -> None:
    data, pad = case.shapes[0], case.options.get("pad", 0)
    _require_image(data, kernel)
    fits = all(span <= size + 2 * pad for size, span in zip(data[2:], kernel, strict=True))
    _require(fits, "the kernel is larger than the data")


def _convolution_inputs(case: Case) -> list[Input]:
    data, weight = case.shapes
    _require_window(case, weight[2:])
    groups = case.options.get("num_group", 1)
    fits = data[1] == groups * weight[1] and weight[0] % groups == 0
    _require(fits, "the weight must be FILTERSx(CHANNELS/GROUPS)xKERNEL")
    return [normal(data), _weight(weight, math.prod(weight[1:]))]


def _convolution_variants(data: Shape, weight: Shape) -> list[Options]:
    _require_image(data, weight[2:])
    groups = data[1] // weight[1]
    return [{"num_group": groups} if groups > 1 else {}]


def _deconvolution_inputs(case: Case) -> list[Input]:
    data, weight = case.shapes
    _require_image(data, weight[2:])
    _require(data[1] == weight[0], "the weight must be CHANNELSxFILTERSxKERNEL")
    return [normal(data), _weight(weight, weight[0])]


def _pooling_inputs(case: Case) -> list[Input]:
    _require_window(case, case.options["kernel"])
    return _plain_inputs(case)


def _pooling_variants(data: Shape) -> list[Options]:
    kernel = (2,) * (len(data) - 2)
    return [{"pool_type": kind, "kernel": kernel, "stride": 2} for kind in ("max", "avg")]


def _always(*variants: Options) -> Callable[..., list[Options]]:
    return lambda *shapes: list(variants)


_ACTIVATIONS = [{"act_type": name} for name in ("relu", "sigmoid", "tanh")]

OPERATORS = {
    "add": Operator(_plain_inputs, _always({}), "2x2,2x2"),
    "softmax": Operator(_plain_inputs, _always({"axis": -1}), "64x128"),
    "log_softmax": Operator(_plain_inputs, _always({"axis": -1}), "64x128"),
    "activation": Operator(_plain_inputs, _always(*_ACTIVATIONS), "64x128"),
    "batch_norm": Operator(_batch_norm_inputs, _always({"axis": 1, "eps": 1e-5}), "8x16x32x32"),
    "fully_connected": Operator(_fully_connected_inputs, _always({}), "64x128,32x128"),
    "pick": Operator(_pick_inputs, _always({"axis": -1, "keepdims": True}), "64x128"),
    "convolution": Operator(_convolution_inputs, _convolution_variants, "1x8x32x32,16x8x3x3"),
    "deconvolution": Operator(_deconvolution_inputs, _always({}), "1x8x32x32,8x16x3x3"),
    "pooling": Operator(_pooling_inputs, _pooling_variants, "8x16x32x32"),
}
