"""An awkward case's three workloads: its own, its clean twin's, and the copy that it may need."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..._cases import Case
from ..._catalogue.calls import call_spec
from ..._checking.inputs import make_inputs
from ..._checking.oracle import evaluate
from ..._running.engine import Workload
from ..._worker.layouts import LAYOUTS
from ..._worker.wire import Array
from .awkward import VALUES, clean_twin
from .judges import exactly, make_judge
from .subjects import BINARY, COTANGENT, declared_operators, list_slots

AWKWARD, CLEAN, COPY = "opsmith", "clean", "copy"  # The columns.

_last_twin: dict[tuple[str, int], Workload] = {}  # The cases that share one come in a row.


def cliff_workload(case: Case, seed: int) -> Workload:
    clean, name = clean_twin(case), case.options["input"]
    if (clean.key, seed) not in _last_twin:
        _last_twin.clear()
        _last_twin[clean.key, seed] = _clean_workload(clean, seed)
    twin = _last_twin[clean.key, seed]

    at = [*(slot.name for slot in list_slots(clean)), COTANGENT].index(case.options["operand"])
    inputs, judge = list(twin.inputs), twin.make_judge
    if name in VALUES:
        with np.errstate(under="ignore"):
            inputs[at] = np.array(VALUES[name](inputs[at], inputs), inputs[at].dtype, order="C")
        judge = partial(make_judge, clean, twin.call, inputs, name)
    layouts = [name if each == at and name in LAYOUTS else None for each in range(len(inputs))]
    copy = _copy_workload(inputs[at], name) if name in LAYOUTS else None
    call = {**twin.call, "layouts": layouts}
    return Workload(call, inputs, judge, stand_ins={CLEAN: twin, COPY: copy})


def _clean_workload(case: Case, seed: int) -> Workload:
    call: dict[str, Any]
    if case.operator in BINARY:
        inputs = _binary_inputs(case, np.random.default_rng(seed))
        args = [{"input": at} for at in range(len(inputs))]
        call = {"operator": case.operator, "namespace": "binary", "args": args}
        call["kwargs"] = dict(case.options)
    else:
        inputs, call = _npx_inputs(case, seed), _npx_call(case)
    call = {**call, "layouts": [None] * len(inputs)}
    return Workload(call, inputs, cache(lambda: make_judge(case, call, inputs)), is_yardstick=True)


def _binary_inputs(case: Case, rng: np.random.Generator) -> Sequence[Array]:
    if case.dtype == "uint8":
        return [rng.integers(0, 256, shape, np.uint8) for shape in case.shapes]
    return [rng.standard_normal(shape, np.float32) for shape in case.shapes]


def _npx_inputs(case: Case, seed: int) -> Sequence[Array]:
    inputs = make_inputs(replace(case, mode="forward"), seed)
    if case.mode == "backward":
        shape = evaluate(case, inputs)[0].shape
        inputs.append(np.random.default_rng([seed, 1]).standard_normal(shape, np.float32))
    return inputs


def _npx_call(case: Case) -> dict[str, Any]:
    call, differentiable = call_spec(case), declared_operators()[case.operator].differentiable
    if case.operator == "dropout" and case.mode == "backward":
        call["kwargs"] |= {"rng": 0, "training": True}  # Its judge must draw the same mask.
    if case.options.get("training") and case.mode == "forward":
        call["mutates"] = [3, 4]  # A NaN reaches the running statistics at any momentum.
    wanted = [at for at, slot in enumerate(list_slots(case)) if slot.name in differentiable]
    return {**call, "differentiate": wanted, "pullback_only": True}


def _copy_workload(values: Array, layout: str) -> Workload:
    """`np.ascontiguousarray` of the awkward operand, to its twin's dtype."""
    call = {
        "operator": "ascontiguousarray",
        "namespace": "numpy",
        "args": [{"input": 0}, {"dtype": values.dtype.name}],
        "layouts": [layout],
    }
    return Workload(call, [values], partial(exactly, [values]), mode="forward", is_yardstick=True)
