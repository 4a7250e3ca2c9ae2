"""The study of what an FFI costs: the same tiny calls, through each way into the same kernels."""

from dataclasses import replace

from .._cases import Case
from .._errors import UsageError
from .._records.measurements import Settings
from .._running.engine import Workload, catalogue_workload
from .._selection import Selection, select
from .columns import Column
from .study import Choice, Study

_OPERATORS = (
    *("softmax", "log_softmax", "activation", "batch_norm"),
    *("fully_connected", "pick", "convolution", "deconvolution"),
)
_ROUTES = ("packed", "ctypes", "ctypes-bare", "tvm-ffi")
_COLUMNS = {
    "opsmith": Column("opsmith"),
    **dict.fromkeys(_ROUTES, Column("opsmith")),
    "numpy": Column("numpy"),
    "mxnet": Column("mxnet"),
}


class FfiStudy(Study):
    name = "ffi"
    columns = _COLUMNS
    warmup = Settings.warmup

    def hasten(self, settings: Settings) -> Settings:
        """There are few cases, so each gets an ordinary run's care."""
        return settings

    def workload(self, case: Case, seed: int) -> Workload:
        workload = catalogue_workload(case, seed)
        variants = {route: {**workload.call, "route": route} for route in _ROUTES}
        return replace(workload, variants=variants)

    def _select(self, choice: Choice) -> Selection:
        if choice.shapes or choice.axes or choice.device != "cpu":
            raise UsageError("ffi times fixed calls on the CPU: no --shape, --axis or --device")
        calls = select(["calls"], dtypes=choice.dtypes, max_elements=choice.max_elements)
        cases = [case for case in calls.cases if case.is_yardstick or case.operator in _OPERATORS]
        return Selection([replace(case, suite=self.name) for case in cases], calls.skipped)
