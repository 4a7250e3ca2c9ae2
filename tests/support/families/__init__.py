"""What the generic tests need of a family of `npx` operators, in a module of that family's own.

A module may define any of these:

- each operator's formula in float64, under the operator's name, which `reference` then has too;
- `samples(*shape)`, for `samples.py`, and `differentiable(x, draw, rng)`, for `differentiable.py`,
  which return lists of `(name, arrays, options)`;
- `TOLERANCES`, a rule by operator's name, for `tolerance.py`;
- `RESULT_DTYPES`, a function of the operands' dtypes by operator's name, for `helpers.py`;
- tuples of operators' names: `SELECTING`, those that are exact and keep the first operand's dtype;
  `VIEWS`, those whose result is a read-only view; and `NEEDS_FIRST_SIZE`, those whose samples do
  not suit a first axis that is empty, or of a size that Dask does not know;
- `SUBJECTS`, a list of `(name, arguments)`, and `PACKED_EXTRAS`, for `bad_input/subjects.py`.
"""

import pkgutil
from functools import cache
from importlib import import_module


def collect(name):
    """Return that attribute of each module that has it."""
    modules = (import_module(f"families.{each.name}") for each in pkgutil.iter_modules(__path__))
    return [getattr(module, name) for module in modules if hasattr(module, name)]


@cache
def listed(name):
    """Return the operators that any module lists under that name."""
    return frozenset().union(*collect(name))
