"""Time a ResNet's layers in order, channels last on prepared weights, beside ONNX Runtime.

    python benchmarks/resnet_layers.py 50 --threads 1

A layer that is timed alone finds its weights in the cache. Here they come from memory. They are
random, so fewer activations are zero than in a trained network, which runs faster.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import opsmith
from opsmith import ffi, npx

Array = NDArray[np.float32]
# A description, the function, and the names of its data, its residual and its result.
Step = tuple[str, Callable[..., Any], str, str, str]

rng = np.random.default_rng(0)


class ResNet:
    """The trunk, with random weights, both as our calls and as an ONNX graph."""

    def __init__(self, depth: int) -> None:
        self.steps: list[Step] = []
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.channels = {"x": 3}
        stem = self.convolve("x", 64, 7, 2)
        x = self.node("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        pool = partial(npx.pooling, kernel=3, stride=2, pad=1, layout="NHWC")
        self.steps.append(("pooling", lambda x, residual: pool(x), stem, "", x))
        self.channels[x] = 64
        for stage, blocks in enumerate((2, 2, 2, 2) if depth == 18 else (3, 4, 6, 3)):
            for block in range(blocks):
                x = self.block(x, 64 << stage, 2 if stage and not block else 1, depth > 18)
        self.result = x

    def block(self, x: str, width: int, stride: int, is_bottleneck: bool) -> str:
        filters, shortcut = 4 * width if is_bottleneck else width, x
        if filters != self.channels[x]:
            shortcut = self.convolve(x, filters, 1, stride, relu=False)
        y = self.convolve(self.convolve(x, width, 1) if is_bottleneck else x, width, 3, stride)
        return self.convolve(y, filters, 1 if is_bottleneck else 3, residual=shortcut)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"y{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, array: Array) -> str:
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def parameters(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        weight = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        return weight, rng.normal(0, 0.1, shape[0]).astype(np.float32)

    def convolve(
        self,
        x: str,
        filters: int,
        kernel: int,
        stride: int = 1,
        relu: bool = True,
        residual: str = "",
    ) -> str:
        weight, bias = self.parameters((filters, self.channels[x], kernel, kernel))
        constants, pad = map(self.constant, (weight, bias)), kernel // 2
        y = self.node("Conv", x, *constants, strides=[stride] * 2, pads=[pad] * 4)
        y = self.node("Add", y, residual) if residual else y
        y = self.node("Relu", y) if relu else y
        prepared = opsmith.prepare(weight.transpose(0, 2, 3, 1))
        layer = partial(npx.convolution, weight=prepared, bias=bias, stride=stride, pad=pad,
                        layout="NHWC", activation="relu" if relu else None)  # fmt: skip
        name = f"{kernel}x{kernel}/{stride} {self.channels[x]} to {filters}"
        self.steps.append((name, layer, x, residual, y))
        self.channels[y] = filters
        return y

    def run(self, image: Array, record: Callable[[int, str, Array, float], None]) -> Array:
        """Call `record(step, name, result, seconds)` for each layer."""
        last_use = {name: i for i, step in enumerate(self.steps) for name in step[2:4]}
        values = {"x": image}
        for i, (name, layer, x, residual, y) in enumerate(self.steps):
            start = time.perf_counter()
            values[y] = layer(values[x], residual=values.get(residual))
            record(i, name, values[y], time.perf_counter() - start)
            values = {key: value for key, value in values.items() if last_use.get(key) != i}
        return values[self.result]

    def session(self, threads: int) -> Any:
        x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, s)
                for n, s in (("x", (1, 3, 224, 224)), (self.result, None)))  # fmt: skip
        graph = helper.make_graph(self.nodes, "resnet", [x], [y], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        return onnxruntime.InferenceSession(model.SerializeToString(), options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("depth", type=int, choices=(18, 50))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    opsmith.set_num_threads(options.threads)
    model, image = ResNet(options.depth), rng.standard_normal((1, 224, 224, 3), np.float32)
    session, feed = model.session(options.threads), {"x": image.transpose(0, 3, 1, 2).copy()}
    last_method = ffi.get_function("runtime.last_method")
    layers: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    theirs = []

    def record(step: int, name: str, result: Array, seconds: float) -> None:
        method = last_method("pooling" if name == "pooling" else "convolution")
        layers[f"{name:<20}{result.shape[1]:>4} wide  {method:<10}"][step].append(seconds)

    for _ in range(options.rounds):
        time.sleep(0.05)  # For ONNX Runtime's threads to stop spinning.
        got = model.run(image, record)
        start = time.perf_counter()
        (want,) = session.run(None, feed)
        theirs.append(time.perf_counter() - start)
    np.testing.assert_allclose(got.transpose(0, 3, 1, 2), want, atol=1e-4 * want.max())
    for name, steps in layers.items():
        print(f"{name}{len(steps)} x {1e3 * np.mean([min(t) for t in steps.values()]):.2f} ms")
    ours = np.sum([t for steps in layers.values() for t in steps.values()], axis=0).min()
    print(f"opsmith {1e3 * ours:.1f} ms, ONNX Runtime {1e3 * min(theirs):.1f} ms")
    print(f"{min(theirs) / ours:.2f}x at {options.threads} thread(s), {opsmith.get_isa()}")


if __name__ == "__main__":
    main()
