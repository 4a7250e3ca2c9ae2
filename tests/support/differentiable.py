"""A call of every differentiable operator, for the rules that all gradients follow."""

import families
import numpy as np
from helpers import normal, positive
from samples import ELEMENTWISE, Call

from opsmith import npx


def make_calls(batch=2, channels=4, height=3, width=5, seed=0):
    """Return calls by name, in float64. `differentiated` tells which arrays have gradients."""
    counter = iter(range(1000 * seed, 1000 * seed + 1000))

    def draw(*shape):
        return normal(*shape, dtype="float64", seed=next(counter))

    x, rng = draw(batch, channels, height, width), np.random.default_rng(seed)
    data, mask = {"data": x}, rng.random((1, channels, 1, width)) < 0.7
    affine = {"gamma": draw(channels), "beta": draw(channels)}
    running = {"running_mean": draw(channels), "running_var": positive(channels, dtype="float64")}
    layer = {**data, "weight": draw(channels, channels, 3, 2), "bias": draw(channels)}
    dense = {"x": x, "weight": draw(3, x[0].size), "bias": draw(3)}
    table = {"data": rng.integers(0, 3, (batch, height)), "weight": draw(3, width)}
    key, value = normal(2, batch, 1, 4, width, dtype="float64", seed=seed)
    heads = {"query": x, "key": key, "value": value}
    calls = [
        Call(npx.activation, data, {"act_type": "mish"}),
        Call(
            npx.attention,
            heads | {"mask": normal(channels, 1, 4, dtype="float64")},
            {"causal": True},
        ),
        Call(npx.batch_dot, {"a": x, "b": draw(*x.shape)}, {"transpose_b": True}),
        Call(npx.batch_norm, {"x": x, **affine, **running}, {"training": True}),
        Call(npx.convolution, layer, {"pad": 1, "stride": 2}),
        Call(npx.deconvolution, layer, {"stride": 2}),
        Call(npx.dropout, data, {"rng": seed, "training": True}),
        Call(npx.embedding, table, {}),
        Call(npx.fully_connected, dense, {}),
        Call(npx.group_norm, {**data, **affine}, {}),
        Call(npx.layer_norm, {**data, **affine}, {"axis": 1}),
        Call(npx.leaky_relu, {**data, "gamma": draw(channels)}, {"act_type": "prelu"}),
        Call(npx.log_softmax, data, {"axis": 1}),
        Call(npx.masked_log_softmax, {**data, "mask": mask}, {}),
        Call(npx.masked_softmax, {**data, "mask": mask}, {"temperature": 2}),
        Call(npx.pick, {**data, "index": rng.integers(0, width, x.shape[:-1])}, {}),
        Call(npx.pooling, data, {"kernel": 2, "pad": 1}),
        *(Call(record.function, data, {}) for record in ELEMENTWISE if record.differentiable),
        Call(npx.rms_norm, {**data, "gamma": affine["gamma"]}, {"axis": 1}),
        Call(npx.rope, {"data": np.tile(x, 2), "positions": np.arange(height) + seed}, {}),
        Call(npx.softmax, data, {}),
        Call(npx.sort, data, {"axis": 1}),
        Call(npx.topk, data, {"k": 2, "ret_typ": "value"}),
    ]
    for samples in families.collect("differentiable"):
        calls += [Call(getattr(npx, name), *rest) for name, *rest in samples(x, draw, rng)]
    return {call.op.__name__: call for call in calls}


def differentiated(call):
    """Return the positions of the arrays that have gradients."""
    return [
        position
        for position, (name, array) in enumerate(call.arrays.items())
        if array.dtype.kind == "f" and not name.startswith("running")
    ]


CALLS = make_calls()
