"""OpenVINO: whole models, on the CPU and in float32."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

from ..call import Call
from ..wire import Array
from .base import Adapter
from .models import as_answer


class OpenvinoAdapter(Adapter):
    has_own_arrays = False

    def __init__(self, threads: int, device: str) -> None:
        super().__init__(threads, device)
        # The import would be reported to Intel through this package, and does without it.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        openvino = importlib.import_module("openvino")
        self.version = openvino.__version__.partition("-")[0]
        self._core = openvino.Core()
        self._settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,  # Or it takes fewer threads than it was given.
            "INFERENCE_PRECISION_HINT": "f32",  # Or it takes bfloat16 where the CPU has that.
        }

    def bind_model(self, call: Mapping[str, Any], feed: dict[str, Array]) -> Call:
        try:
            model = self._core.compile_model(call["model"], "CPU", self._settings)
        except RuntimeError as error:
            lines = str(error).splitlines()
            reason = " ".join(line for line in lines if not line.startswith("Exception from"))
            raise NotImplementedError(f"cannot load the model: {reason}") from error
        names = {name for port in model.inputs for name in port.get_names()}
        if fixed := feed.keys() - names:
            raise NotImplementedError(f"does not take the input {min(fixed)!r}")
        infer = model.create_infer_request().infer
        bound = Call(infer, feed, share_inputs=True, share_outputs=True)
        return bound.then(lambda outputs: as_answer(outputs.to_tuple()))

    def peak_bytes(self, run: Callable[[], Any]) -> int | None:
        return None  # A request keeps what its first call needed, and shows nothing.

    def describe_build(self) -> dict[str, str]:
        return {"precision": "float32"}
