"""Checks what is inferred of a model's values against what they are in a real run."""

from collections import Counter

import numpy as np

from opsmith.onnx._facts import infer, infer_content
from opsmith.onnx._ir.graph import constant, replace
from opsmith.onnx._ir.sizes import Symbol, evaluate
from opsmith.onnx._loading import load
from opsmith.onnx._loading.files import Source
from opsmith.onnx._nodes.fallback import mark_fallbacks
from opsmith.onnx._passes.folding import fold
from opsmith.onnx._running.context import RunContext
from opsmith.onnx._running.program import build


def check_facts(content, feed, *, unknown_sizes=False, constants=()):
    """Raise AssertionError at a wrong fact. Return how many results had a known rank, by node.

    `unknown_sizes` forgets the declared sizes, and the inputs in `constants` become constants.
    """
    graph, _ = load(Source(content, None))
    mark_fallbacks(graph)
    actual, known = {}, {}
    for value in graph.inputs:
        actual[value] = feed[value.name]
        if value.name in constants:
            replace(value, constant(feed[value.name].copy()))
        elif value.dtype is not None:
            sizes = value.shape or np.shape(actual[value])
            value.shape = tuple(
                size if isinstance(size, int) and not unknown_sizes else Symbol() for size in sizes
            )
            _check(value, actual[value], known)
    if not constants:
        fold(graph.nodes())

    ranked = Counter()
    for node in graph.nodes():
        infer(node)
        infer_content(node)
        inputs = [value and actual.get(value, value.constant) for value in node.inputs]
        results = RunContext().run(build(node), *inputs)
        results = results if len(node.outputs) > 1 else [results]
        for value, result in zip(node.outputs, results, strict=True):
            actual[value] = result
            _check(value, result, known)
        ranked[node.op] += node.output.shape is not None
    return ranked


def _check(value, result, known):
    place = f"{value} of {value.producer}"
    if value.dtype is not None:
        dtype = np.asarray(result, object if isinstance(result, str) else None).dtype
        assert not isinstance(result, list), place
        assert dtype == value.dtype, f"{place} is {dtype}"
    if value.shape is not None:
        shape = np.shape(result)
        assert len(shape) == value.rank, f"{place} is {shape}"
        for size, real in zip(value.shape, shape, strict=True):
            if isinstance(size, Symbol) and not size.operands:
                known.setdefault(size, real)
            assert evaluate(size, known) == real, f"{place} is {shape}"
    if value.content is not None:
        for element, real in zip(value.content.flat, np.ravel(result), strict=True):
            assert element is None or evaluate(element, known) == real, f"{place} holds {result}"
