"""What the gradient rules of the normalisations share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opsmith._core.aliases import Array


def affine_gradients(
    native: Callable[..., Any], data: str, wanted: frozenset[str], *arguments: Any
) -> dict[str, Array]:
    """Run a packed gradient for what is wanted of the argument called `data`, gamma and beta.

    Those of gamma and of any beta come from one pass, and so together.
    """
    of_data, of_parameters = data in wanted, "gamma" in wanted or "beta" in wanted
    results = native(*arguments, of_data, of_parameters, None)
    names = [data] * of_data + ["gamma", "beta"]
    return dict(zip(names, results if isinstance(results, tuple) else [results], strict=False))
