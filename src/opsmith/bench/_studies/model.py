"""A whole ONNX model, on opsmith and on the other runtimes."""

import os
import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from rich.console import Console

from .._cases import MODEL, Case
from .._checking.models import ModelReference
from .._checking.verdicts import Verdict
from .._errors import UsageError
from .._files import explaining_os_errors, write_atomically
from .._records.measurements import RunRecord, Settings
from .._records.results_csv import format_steps
from .._running.backends import Backend, absent_backend, available_libraries, choose_backends
from .._running.engine import Judge, Workload
from .._running.process import BackendError, Worker
from .._selection import Selection
from .._selection.model_inputs import make_feed, read_inputs
from .._terminal.models import print_model
from .._terminal.results import print_results
from .._worker.wire import Array
from .columns import Column
from .study import Choice, Study

_COLUMNS = {library: Column(library) for library in ("opsmith", "onnxruntime", "openvino")}
_STEPS_FILE = "steps.csv"
_LARGEST_TOLERANCE = 1e6


class ModelStudy(Study):
    name = MODEL
    columns = _COLUMNS
    files = (_STEPS_FILE,)
    warmup = Settings.warmup

    def __init__(
        self, path: Path, inputs: Path | None, tolerance: float | None, timeout_s: float
    ) -> None:
        if tolerance is not None and not 0 <= tolerance <= _LARGEST_TOLERANCE:  # NaN fails too.
            raise UsageError(f"--tolerance must be from 0 to {_LARGEST_TOLERANCE:.0f}")
        self._path, self._tolerance, self._timeout_s = path, tolerance, timeout_s
        self._given = read_inputs(inputs)
        self._feed: dict[str, Array] = {}

    def hasten(self, settings: Settings) -> Settings:
        """There is one case, so it gets an ordinary run's care."""
        return settings

    def require_memory(self, cases: Sequence[Case], backend_count: int) -> None:
        """The inputs are made already, and only a run shows what else a model needs."""

    def choose_backends(self, requests: Sequence[str], device: str) -> list[Backend]:
        """A peer that is not installed keeps its place, so that no one takes it for beaten."""
        backends = super().choose_backends(requests, device)
        absent = (
            [] if requests else [name for name in _COLUMNS if name not in available_libraries()]
        )
        return [*backends, *map(absent_backend, absent)]

    def workload(self, case: Case, seed: int) -> Workload:
        call = {"model": os.path.abspath(self._path), "names": list(self._feed)}
        inputs = list(self._feed.values())
        return Workload(call, inputs, lambda: self._make_judge(call, inputs), is_profiled=True)

    def print_results(self, console: Console, results: RunRecord) -> None:
        print_results(console, results, lambda to, _cases: print_model(to, results, self._feed))

    def write_files(self, results: RunRecord, folder: Path) -> list[Path]:
        path = folder / _STEPS_FILE
        with explaining_os_errors(f"cannot write {path}"):
            write_atomically(path, format_steps(results).encode(errors="backslashreplace"))
        return [path]

    def _select(self, choice: Choice) -> Selection:
        if choice.axes or choice.dtypes or choice.max_elements or choice.device != "cpu":
            raise UsageError(
                "a model runs as it is, on the CPU: no --axis, --dtype, --max-elements or --device"
            )
        self._feed = make_feed(self._path, choice.shapes, self._given)
        arrays = self._feed.values()
        case = Case(
            suite=MODEL,
            operator=self._path.name,
            shapes=tuple(array.shape for array in arrays),
            options={"checksum": _checksum(self._path, self._given)},
            dtype=next((array.dtype.name for array in arrays), "float32"),
            category=MODEL,
        )
        return Selection([case], [])

    def _make_judge(self, call: dict[str, Any], inputs: Sequence[Array]) -> Judge:
        """Each reference runs in a worker, since a model may crash it or never end."""
        if "onnxruntime" in available_libraries():
            try:
                return self._judge_by("onnxruntime", "onnxruntime", call, inputs)
            except BackendError:
                pass  # Its own row says why.
        return self._judge_by("opsmith with no passes", "opsmith", call | {"plain": True}, inputs)

    def _judge_by(
        self, name: str, library: str, call: dict[str, Any], inputs: Sequence[Array]
    ) -> Judge:
        with closing(Worker(choose_backends([library])[0], threads=1)) as worker:
            worker.ask("load", self._timeout_s, inputs, call=call)
            first, second = (worker.ask("evaluate", self._timeout_s).arrays for _ in range(2))
        judge = ModelReference(name, first, self._tolerance).judge
        is_random = judge(second).fault is not None
        return (lambda answers: Verdict(None, ("unchecked",))) if is_random else judge


def _checksum(path: Path, given: Mapping[str, Array]) -> str:
    """Many files are named model.onnx, and the inputs' values may decide what runs."""
    total = 0
    with explaining_os_errors(f"cannot read {path}"), path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    for name in sorted(given):
        total = zlib.crc32(given[name].tobytes(), total)
    return f"{total:08x}"
