"""`InferenceSession`: load, optimise, and run."""

from __future__ import annotations

import copy
import os
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from opsmith.ffi import get_function
from opsmith.onnx._descriptions import NodeArg, described, inferred_outputs
from opsmith.onnx._feeds import Feeds, InvalidArgument
from opsmith.onnx._ir.graph import Graph
from opsmith.onnx._loading import Interface, ModelMetadata, load
from opsmith.onnx._loading.files import Source
from opsmith.onnx._nodes.fallback import mark_fallbacks
from opsmith.onnx._options import CPU, RunOptions, SessionOptions, check_providers, weight_format
from opsmith.onnx._passes import optimise
from opsmith.onnx._profiling import ProfileRow, profile
from opsmith.onnx._results import owned
from opsmith.onnx._running.collector import collector_paused
from opsmith.onnx._running.context import RunContext, release_idle_memory
from opsmith.onnx._running.program import Program

_PICKLE_VERSION = 1
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_MOST_THREADS = 1 << 20
_MOST_LISTED_FALLBACKS = 20
_MOST_VARIANTS = 2  # Each holds all the weights again.

_cap_threads = get_function("runtime.cap_threads")


class _Compiled(NamedTuple):
    program: Program
    feeds: Feeds
    interface: Interface
    fallbacks: list[str]


class InferenceSession:
    """A model that is ready to run. It serves many threads, survives `fork`, and pickles.

    Args:
        path_or_bytes: An ONNX file, or its contents.
        sess_options: A `SessionOptions`.
        providers: They must include `'CPUExecutionProvider'`, which is the one used.
        provider_options: Ignored.
        weights: How to store the dense layers' weights: a `dtype` of `opsmith.prepare`.

    Attributes:
        fallbacks: The nodes that run on onnx's reference evaluator, each as `Op 'name'`.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        weights: DTypeLike | None = None,
    ) -> None:
        options = SessionOptions() if sess_options is None else copy.copy(sess_options)
        if not isinstance(options, SessionOptions):
            raise TypeError(
                f"InferenceSession: sess_options must be a SessionOptions, got {sess_options!r}"
            )
        check_providers(providers, provider_options)
        source = Source(path_or_bytes, options._entries.get(_DATA_FOLDER))
        self._start(source, options, weight_format(weights))
        if options.optimized_model_filepath:
            warnings.warn("opsmith writes nothing to optimized_model_filepath", stacklevel=2)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the named outputs, or all of them. They are the caller's to keep and to change."""
        if run_options is not None:
            _check_run_options(run_options)
        if type(input_feed) is not dict and not isinstance(input_feed, Mapping):
            raise InvalidArgument(
                f"run: input_feed must be a dict of arrays by name, got {type(input_feed).__name__}"
            )
        return self._context.run(self._answer, output_names, input_feed)

    def profile(self, input_feed: Mapping[str, Any], *, runs: int = 5) -> list[ProfileRow]:
        """Return a row for each step that the feed reaches, with its best time in `runs` runs.

        The model first runs about three times untimed. Other threads may go on using the session.
        """
        if not isinstance(runs, int | np.integer) or runs < 1:
            raise ValueError(f"profile: runs must be a whole number of at least 1, got {runs!r}")
        self.run(None, input_feed)
        return profile(self._context, lambda: self._answer(None, input_feed), runs)

    def get_inputs(self) -> list[NodeArg]:
        """Return the inputs that a run needs."""
        return described(self._interface.inputs.items())

    def get_outputs(self) -> list[NodeArg]:
        """Return the outputs, in the order in which `run` gives them."""
        return described(self._interface.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return the inputs that have a default. The first run that feeds one loads anew."""
        return described(self._interface.overridable.items())

    def get_modelmeta(self) -> ModelMetadata:
        """Return the model's name, producer, version and custom metadata."""
        metadata = self._interface.metadata
        return metadata._replace(custom_metadata_map=dict(metadata.custom_metadata_map))

    def get_session_options(self) -> SessionOptions:
        """Return a copy of the options that the session was made with."""
        return copy.copy(self._options)

    def get_providers(self) -> list[str]:
        """Return the one provider, which is the CPU's."""
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Return no options, for the one provider."""
        return {CPU: {}}

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Raise ValueError unless the CPU's is among them."""
        check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """Do nothing: it is about other providers, not about `fallbacks`."""

    def enable_fallback(self) -> None:
        """Do nothing: it is about other providers, not about `fallbacks`."""

    def end_profiling(self) -> str:
        """Return no file's name, since `enable_profiling` records nothing."""
        return ""

    def __getstate__(self) -> dict[str, Any]:
        """The model itself, not its path nor what was made of it for this CPU."""
        model, external = self._source.contents()
        options = vars(self._options).items()
        return {
            "version": _PICKLE_VERSION,
            "model": model,
            "external": external,
            "options": {key: int(each) if isinstance(each, int) else each for key, each in options},
            "weights": self._weights,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("version") != _PICKLE_VERSION:
            raise ValueError(
                f"InferenceSession: this pickle is of version {state.get('version')}, "
                f"and this opsmith reads version {_PICKLE_VERSION}"
            )
        options = SessionOptions()
        for name, value in state["options"].items():
            setattr(options, name, value)
        self._start(Source(state["model"], None, state["external"]), options, state["weights"])

    def _start(self, source: Source, options: SessionOptions, weights: str | None) -> None:
        self._source, self._options, self._weights = source, options, weights
        self._model_path = source.path  # Some of ONNX Runtime's clients read it.
        self._threads = min(max(options.intra_op_num_threads, 0), _MOST_THREADS)
        self._context = RunContext(self._threads)
        self._program, self._feeds, self._interface, self.fallbacks = self._compile(frozenset())
        self._positions = {name: at for at, (name, _) in enumerate(self._interface.outputs)}
        self._variants: dict[frozenset[str], _Compiled] = {}
        weakref.finalize(self, release_idle_memory)
        if self.fallbacks:
            warnings.warn(_fallback_warning(self.fallbacks), RuntimeWarning, stacklevel=3)

    def _compile(self, overridden: frozenset[str]) -> _Compiled:
        outer = _cap_threads(self._threads)
        try:
            with collector_paused(), np.errstate(all="ignore"):
                graph, interface = load(self._source, overridden)
                fallbacks = mark_fallbacks(graph)
                self._optimise(graph)
                interface = interface._replace(outputs=inferred_outputs(interface, graph))
                return _Compiled(Program(graph), Feeds(interface.inputs), interface, fallbacks)
        finally:
            _cap_threads(outer)

    def _optimise(self, graph: Graph) -> None:
        try:
            optimise(graph, self._options.graph_optimization_level, self._weights)
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
            if str(error).startswith("node "):
                raise
            # No schema is checked at load, so a pass may be the first to meet a malformed node.
            raise RuntimeError(
                f"the model could not be optimised ({error!r}). If onnx.checker finds it valid, "
                "set graph_optimization_level to ORT_DISABLE_ALL"
            ) from error

    def _answer(self, output_names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[Any]:
        positions = None if output_names is None else self._positions_of(output_names)
        program, feeds = self._program, self._feeds
        if self._interface.overridable and (names := self._interface.overridable.keys() & feed):
            program, feeds, *_ = self._variant(frozenset(names))
        results = program(*feeds(feed))
        return owned([results[at] for at in positions] if positions else results, set())

    def _positions_of(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str | Mapping) or not hasattr(names, "__iter__"):
            raise InvalidArgument(
                f"run: output_names must be None or a list of names, got {type(names).__name__}"
            )
        try:
            return [self._positions[name] for name in names]
        except KeyError as error:
            raise InvalidArgument(
                f"run: the model has no output {error}; "
                f"its outputs are {', '.join(map(repr, self._positions))}"
            ) from None

    def _variant(self, overridden: frozenset[str]) -> _Compiled:
        """The passes take initializers as constants, so feeding one needs another program."""
        variant = self._variants.get(overridden) or self._compile(overridden)
        # A new dict, since other threads may be reading this one.
        newest = [*(self._variants | {overridden: variant}).items()][-_MOST_VARIANTS:]
        self._variants = dict(newest)
        return variant


def _check_run_options(options: RunOptions) -> None:
    if not isinstance(options, RunOptions):
        raise InvalidArgument(f"run: run_options must be a RunOptions, got {options!r}")
    if options.terminate:
        raise RuntimeError("run: run_options.terminate is set")


def _fallback_warning(fallbacks: list[str]) -> str:
    listed = fallbacks[:_MOST_LISTED_FALLBACKS]
    if more := len(fallbacks) - len(listed):
        listed.append(f"and {more} more in session.fallbacks")
    return f"these nodes run on onnx's slow reference evaluator: {', '.join(listed)}"
