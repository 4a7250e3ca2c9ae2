"""Judge answers on awkward inputs, where NumPy's float32 and finite differences both fail."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import opsmith

from ..._cases import Case
from ..._catalogue import OPERATORS
from ..._catalogue.judges.gradients import GRADIENT_TOLERANCES
from ..._catalogue.judges.values import first_fault, mismatch
from ..._catalogue.problem import Problem, largest
from ..._checking.oracle import evaluate
from ..._checking.verdicts import Reference, Verdict, judge_form
from ..._running.engine import Judge
from ..._worker.templates import resolve_arguments
from ..._worker.wire import Array
from .subjects import BINARY, declared_operators

# What flushing results and partial sums may cost: see "Subnormal numbers" in docs/operators.md.
_FLUSHED = 100 * float(np.finfo(np.float32).smallest_normal)
_BFLOAT16_STEP = 2.0**-7
_NEVER_ROUND = ("embedding", "npx.sort", "pick", "relu", "topk")
_MASKED_VALUES = {"masked_softmax": 0.0, "masked_log_softmax": -np.inf}

Check = Callable[[Sequence[Array]], str | None]


def make_judge(case: Case, call: dict[str, Any], inputs: Sequence[Array], name: str = "") -> Judge:
    """Judge the clean `case` on these inputs, which `name` has made awkward, if it is given."""
    with np.errstate(all="ignore"):
        if case.operator in BINARY:
            return exactly(BINARY[case.operator].reference(*inputs, **case.options))
        if case.mode == "forward":
            return _judge(*_forward_check(case, inputs, name))
        models, check = _gradient_check(case, call, inputs, name)
    if name or not OPERATORS[case.operator].grad:
        return _judge(models, check)
    by_differences = Reference(case, inputs).judge
    return _judge(models, lambda answers: check(answers) or by_differences(answers).fault)


def exactly(expected: Sequence[Array]) -> Judge:
    return _judge(expected, lambda answers: first_fault(list(map(mismatch, answers, expected))))


def _judge(models: Sequence[Array], check: Check) -> Judge:
    """A twin gives the same answer for dozens of cases, so one that has passed is remembered."""
    passed: list[tuple[Any, ...]] = []

    def judge(answers: Sequence[Array]) -> Verdict:
        content = [(each.dtype, each.shape, each.tobytes()) for each in answers]
        if passed and content == passed:
            return Verdict()
        with np.errstate(all="ignore"):
            fault = judge_form(models, answers, may_widen=False).fault or check(answers)
        if not fault:
            passed[:] = content
        return Verdict(fault)

    return judge


def _forward_check(case: Case, inputs: Sequence[Array], name: str) -> tuple[list[Array], Check]:
    """The catalogue's judge, on NumPy's answer in float64."""
    operator, problem = OPERATORS[case.operator], Problem(case, inputs, _evaluate)
    dtype = operator.kwargs.get("dtype", case.dtype)
    problem.native = [
        each.astype(dtype) if each.dtype.kind == "f" else each for each in problem.precise
    ]

    def excused(answer: Array, native: Array) -> Array:
        if answer.dtype.kind != "f" or case.operator in _NEVER_ROUND:
            return answer
        slack = 0.0 if case.operator == "dropout" else _FLUSHED
        step = _BFLOAT16_STEP if name == "bfloat16" else 0.0  # It arrives as float32.
        is_near = np.abs(answer - native) <= slack + step * np.abs(native)
        return np.where(is_near & np.isfinite(native), native.astype(answer.dtype), answer)

    def check(answers: Sequence[Array]) -> str | None:
        return operator.judge(problem, list(map(excused, answers, problem.native)))

    keeps_int8 = name == "int8" and case.operator in _NEVER_ROUND
    return [each.astype(np.int8) if keeps_int8 else each for each in problem.native], check


def _evaluate(case: Case, inputs: Sequence[Array]) -> list[Array]:
    if case.operator == "dropout":  # Its judge needs only the kept values, and not NumPy's mask.
        return [inputs[0] / (1 - case.options["p"])]
    if case.operator == "topk":  # NumPy's form takes NaN first, and opsmith last.
        inputs = [np.where(np.isnan(inputs[0]), -np.inf, inputs[0])]
    results = evaluate(case, inputs)
    if case.operator in _MASKED_VALUES:  # NumPy's form lets a NaN spread to masked places.
        return [np.where(inputs[1], results[0], _MASKED_VALUES[case.operator])]
    return results


def _gradient_check(
    case: Case, call: dict[str, Any], inputs: Sequence[Array], name: str
) -> tuple[list[Array], Check]:
    """Hold gradients to opsmith's own, in float64 on contiguous arrays."""
    *operands, cotangent = (
        each.astype(np.float64) if each.dtype.kind == "f" else each for each in inputs
    )
    args, kwargs = resolve_arguments(call, operands)
    function, indices = declared_operators()[case.operator].function, call["differentiate"]
    gradients = opsmith.vjp(function, *args, argnums=indices, **kwargs)[1](cotangent)
    expected = [np.asarray(gradients[index]) for index in indices]
    share = GRADIENT_TOLERANCES[16 if name.endswith("float16") else 32]
    # Equal keys or values make a gradient 0, from terms as large as the other gradients'.
    cancels = (case.operator, name) == ("attention", "constant")
    terms = max(map(largest, expected)) if cancels else 0.0

    def check(answers: Sequence[Array]) -> str | None:
        faults = []
        for answer, model in zip(answers, expected, strict=True):
            # A gradient may be too large for its dtype, as one near a pole is.
            overflows = np.isinf(answer) & (answer == model.astype(answer.dtype))
            allowed = share * max(largest(model), terms) + _FLUSHED
            faults.append(mismatch(np.where(overflows, model, answer), model, allowed))
        return first_fault(faults)

    return [inputs[index] for index in indices], check
