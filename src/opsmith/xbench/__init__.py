"""NumpyXBench's calls over the engine of `opsmith.bench`.

`docs/from-numpyxbench.md` lists the differences.

>>> from opsmith.xbench import toolkits
>>> toolkits.add_toolkit.get_operator_cls()("np").get_name()
'add'
"""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import configs, operators, toolkits, utils
from ._warnings import BenchmarkWarning

if _TYPE_CHECKING:
    from . import tools

__all__ = ["BenchmarkWarning", "configs", "operators", "toolkits", "tools", "utils"]


def __getattr__(name: str) -> _ModuleType:
    # Loaded on first use, or `python -m opsmith.xbench.tools` would run it twice.
    if name == "tools":
        return _import_module(f"{__name__}.tools")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
