"""Apache TVM: a Relax function of one sorting operator, compiled for LLVM at the case's shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tvm
from tvm import relax

from ..call import Call
from ..wire import Array
from .base import Adapter

_SORTED_DTYPES = ("float16", "float32", "float64", "int32", "int64")


def _compile(operator: Callable[..., Any], data: Any, **options: Any) -> Call:
    if str(data.dtype) not in _SORTED_DTYPES:
        raise NotImplementedError(f"sorts no {data.dtype}")
    parameter = relax.Var("data", relax.TensorType(data.shape, str(data.dtype)))
    builder = relax.BlockBuilder()
    with builder.function("main", [parameter]):
        builder.emit_func_output(builder.emit(operator(parameter, **options)))
    target = tvm.target.Target("llvm")
    # The target's own pipeline, since the general one does not lower sorts to TOPI.
    program = tvm.compile(builder.get(), target, relax_pipeline=relax.get_default_pipeline(target))
    return Call(relax.VirtualMachine(program, tvm.cpu())["main"], data).then(_as_tuple)


def _as_tuple(result: Any) -> Any:
    return result if isinstance(result, tvm.runtime.Tensor) else tuple(result)


def _sort(data: Any, **options: Any) -> Call:
    return _compile(relax.op.sort, data, **options)


def _argsort(data: Any, **options: Any) -> Call:
    return _compile(relax.op.argsort, data, dtype="int64", **options)


def _topk(data: Any, axis: int, k: int, ret_typ: str) -> Call:
    return _compile(relax.op.topk, data, axis=axis, k=k, ret_type=ret_typ, dtype="int64")


class TvmAdapter(Adapter):
    numpy_binders = {"sort": _sort, "argsort": _argsort}  # noqa: RUF012
    npx_binders = {"npx.sort": _sort, "npx.argsort": _argsort, "topk": _topk}  # noqa: RUF012

    def __init__(self, threads: int, device: str) -> None:
        super().__init__(threads, device)
        self.version = str(tvm.__version__)
        if tvm.get_global_func("target.build.llvm", allow_missing=True) is None:
            self.refusal = "this build has no LLVM"

    def from_numpy(self, array: Array) -> Any:
        return tvm.runtime.tensor(array)

    def to_numpy(self, value: Any) -> Array:
        array: Array = value.numpy()
        return array

    def shares_memory(self, output: Any, array: Any) -> bool:
        return bool(output.same_as(array))

    def describe_build(self) -> dict[str, str]:
        return {} if self.refusal else {"llvm": str(tvm.target.codegen.llvm_version_major())}
