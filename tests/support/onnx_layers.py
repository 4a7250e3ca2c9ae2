"""Models whose declarations are read off a feed, for tests of layers that take many inputs."""

import numpy as np
from onnx_models import assert_matches_onnxruntime, model, steps

_TYPES = {"float32": "float", "float64": "double"}


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("f")


def layer(body, feed, outputs="y", opset=21, is_open=False, **weights):
    """With `is_open`, only the last axis of each input has its size declared."""

    def declared(name, array):
        sizes = ["?" if is_open else size for size in array.shape[:-1]] + list(array.shape[-1:])
        return f"{_TYPES.get(array.dtype.name, array.dtype.name)}{sizes or ''} {name}".replace(
            "'", ""
        )

    inputs = ", ".join(declared(*each) for each in feed.items())
    return model(f"({inputs}) => ({outputs}) {{ {body} }}", opset, **weights)


def checked_steps(body, feed, outputs="y", tolerance=1e-5, **keywords):
    """Compare with ONNX Runtime, and return the kinds of step that ran with the passes on."""
    content = layer(body, feed, outputs, **keywords)
    return steps(assert_matches_onnxruntime(content, feed, tolerance=tolerance))


def node(op, inputs, feed, outputs="y", **attributes):
    """One node's text. Those of `inputs` that are not in `feed` are left out."""
    names = [name if name in feed else "" for name in inputs.split()]
    while not names[-1]:
        names.pop()
    options = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    return f"{outputs} = {op} {f'<{options}>' if options else ''} ({', '.join(names)})"
