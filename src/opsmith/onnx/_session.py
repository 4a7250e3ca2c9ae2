"""`InferenceSession`: load, optimise, and run."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opsmith.onnx import _nodes  # noqa: F401
from opsmith.onnx._loading import load
from opsmith.onnx._options import CPU, RunOptions, SessionOptions, check_providers
from opsmith.onnx._passes import optimise
from opsmith.onnx._running.context import RunContext, release_idle_memory
from opsmith.onnx._running.program import Program


class InferenceSession:
    """A model that is ready to run."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        weights: str | None = None,
    ) -> None:
        check_providers(providers)
        options = sess_options or SessionOptions()
        graph = load(path_or_bytes)
        self._input_names = [value.name for value in graph.inputs]
        self._output_names = [value.name for value in graph.outputs]
        self.fallbacks: list[str] = []
        self._context = RunContext(options.intra_op_num_threads)
        with np.errstate(all="ignore"):
            optimise(graph, options.graph_optimization_level, weights)
        self._program = Program(graph)
        weakref.finalize(self, release_idle_memory)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the named outputs, or all of them."""
        inputs = [_read_only(input_feed[name]) for name in self._input_names]
        results = dict(
            zip(self._output_names, self._context.run(self._program, *inputs), strict=True)
        )
        return [_owned(results[name]) for name in output_names or self._output_names]

    def get_providers(self) -> list[str]:
        """Return the one provider, which is the CPU's."""
        return [CPU]


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _owned(value: Any) -> Any:
    return (
        np.require(np.asarray(value), None, ["C", "W"])
        if isinstance(value, np.ndarray | np.generic)
        else value
    )
