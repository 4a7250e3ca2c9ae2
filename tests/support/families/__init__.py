"""What the generic tests need of a family of `npx` operators, in a module of that family's own.

A module may define any of these:

- each operator's formula in float64, under the operator's name, which `reference` then has too;
- `samples(*shape)`, for `samples.py`, and `differentiable(x, draw, rng)`, for `differentiable.py`,
  which return lists of `(name, arrays, options)`;
- `TOLERANCES`, a rule by operator's name, for `tolerance.py`;
- `SUBJECTS`, a list of `(name, arguments)`, and `PACKED_EXTRAS`, for `bad_input/subjects.py`.
"""

import pkgutil
from importlib import import_module


def collect(name):
    """Return that attribute of each module that has it."""
    modules = (import_module(f"families.{each.name}") for each in pkgutil.iter_modules(__path__))
    return [getattr(module, name) for module in modules if hasattr(module, name)]
