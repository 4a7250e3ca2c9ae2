"""Toolkits, such as `add_toolkit`: an operator with the configs and the runner that suit it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from opsmith.bench._errors import UsageError

from . import configs, operators, utils
from ._dtypes import ALL_TYPES, REAL_TYPES, Dtypes, dtype_names
from .configs import Config
from .operators import CommonOp
from .utils import BenchmarkFunc, ConfigFunc

_BINARY = "add subtract multiply divide mod"
_UNARY = """
    abs arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh deg2rad degrees exp expm1
    fix floor log log10 log1p log2 logical_not rad2deg radians reciprocal rint sign sin sinh sqrt
    square tan tanh trunc
"""
_NO_GRADIENT = ("logical_not", "ones_like", "zeros_like")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Toolkit:
    """An operator, its configs and its runner. Each config function takes a list of dtypes."""

    operator_cls: type[CommonOp]
    benchmark_func: BenchmarkFunc
    random_config_func: Callable[[list[str]], Config] | None = None
    determined_config_func: Callable[[list[str]], list[Config]] | None = None
    name: str | None = None
    has_backward: bool = False
    forward_dtypes: Dtypes = ALL_TYPES
    backward_dtypes: Dtypes = REAL_TYPES

    def __repr__(self) -> str:
        return f"<Toolkit {self.get_name()}>"

    def get_name(self) -> str:
        """Return the toolkit's own name, or else its operator's."""
        return self.name or self.operator_cls().get_name()

    def get_operator_cls(self) -> type[CommonOp]:
        """Return the operator's class."""
        return self.operator_cls

    def get_benchmark_func(self) -> BenchmarkFunc:
        """Return the function of `utils` that times the operator."""
        return self.benchmark_func

    def get_forward_dtypes(self) -> list[str]:
        """Return the dtypes that the operator is timed in."""
        return dtype_names(self.forward_dtypes)

    def get_backward_dtypes(self) -> list[str]:
        """Return the dtypes that have a gradient, which may be none."""
        return dtype_names(self.backward_dtypes) if self.has_backward else []

    def get_random_config_func(self, dtypes: Dtypes = "RealTypes") -> Callable[[], Config]:
        """Return a function that draws a config with one of `dtypes`."""
        if self.random_config_func is None:
            raise UsageError(f"toolkit {self.get_name()} has no random_config_func")
        return partial(self.random_config_func, dtype_names(dtypes))

    def get_determined_config_func(
        self, dtypes: Dtypes = "RealTypes"
    ) -> Callable[[], list[Config]]:
        """Return a function that lists the fixed configs, with the first of `dtypes`."""
        if self.determined_config_func is None:
            raise UsageError(f"toolkit {self.get_name()} has no determined_config_func")
        return partial(self.determined_config_func, dtype_names(dtypes))

    def get_tools(
        self, dtypes: Dtypes = "RealTypes", is_random: bool = True
    ) -> tuple[type[CommonOp], ConfigFunc, BenchmarkFunc]:
        """Return the first three arguments of `run_op_frameworks_benchmark`."""
        get = self.get_random_config_func if is_random else self.get_determined_config_func
        return self.operator_cls, get(dtypes), self.benchmark_func


def _family(
    names: str,
    runner: BenchmarkFunc,
    random: Callable[[list[str]], Config] = configs.get_random_size_config,
    fixed: Callable[[list[str]], list[Config]] = configs.get_size_configs,
    prefix: str = "",
) -> Iterator[Toolkit]:
    for name in names.split():
        yield Toolkit(
            name=prefix + name,
            operator_cls=getattr(operators, name.capitalize()),
            benchmark_func=runner,
            random_config_func=random,
            determined_config_func=fixed,
            has_backward=runner is not utils.run_creation_op_benchmark and name not in _NO_GRADIENT,
        )


ALL_TOOLKITS = (
    *_family(_BINARY, utils.run_binary_op_benchmark),
    *_family(
        _BINARY,
        utils.run_binary_broadcast_op_benchmark,
        configs.get_random_broadcast_config,
        configs.get_broadcast_configs,
        prefix="broadcast_",
    ),
    *_family(_UNARY, utils.run_unary_op_benchmark),
    *_family("empty ones zeros", utils.run_creation_op_benchmark),
    *_family("ones_like zeros_like", utils.run_unary_op_benchmark),
    *_family(
        "arange",
        utils.run_creation_op_benchmark,
        configs.get_random_arange_config,
        configs.get_arange_configs,
    ),
    *_family(
        "linspace",
        utils.run_creation_op_benchmark,
        configs.get_random_linspace_config,
        configs.get_linspace_configs,
    ),
    *_family(
        "sum prod",
        utils.run_unary_op_benchmark,
        configs.get_random_withaxis_config,
        configs.get_size_axis_configs,
    ),
)

_BY_NAME = {f"{toolkit.get_name()}_toolkit": toolkit for toolkit in ALL_TOOLKITS}
globals().update(_BY_NAME)
__all__ = ["Toolkit", *_BY_NAME]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Toolkit: ...
