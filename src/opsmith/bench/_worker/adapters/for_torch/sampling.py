"""`numpy.random`, as PyTorch's samplers and `torch.distributions` spell it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributions

from ...call import Call
from ..spelling import as_tuple, random_namespace, rescaled


def _sample(kind: Callable[..., Any], size: Any, *parameters: Any) -> Call:
    """The distribution is made once, as its users make it, and only the drawing is timed."""
    tensors = [torch.as_tensor(each, dtype=torch.get_default_dtype()) for each in parameters]
    return Call(kind(*tensors).sample, as_tuple(size))


def _fill(method: Callable[..., Tensor], size: Any, *parameters: float) -> Call:
    return Call(lambda size: method(torch.empty(size), *parameters), as_tuple(size))


def _randint(low: int, high: int | None = None, size: Any = None, dtype: Any = None) -> Call:
    bounds = (0, low) if high is None else (low, high)
    return Call(torch.randint, *bounds, as_tuple(size), dtype=dtype)


def _permutation(x: Any) -> Call:
    if isinstance(x, int):
        return Call(torch.randperm, x)
    return Call(lambda x: x[torch.randperm(len(x))], x)


def _multinomial(n: int, pvals: Any, size: Any = None) -> Call:
    return _sample(lambda probs: distributions.Multinomial(n, probs), size, pvals)


BINDERS = random_namespace(
    {
        "beta": lambda a, b, size=None: _sample(distributions.Beta, size, a, b),
        "binomial": lambda n, p, size=None: _sample(distributions.Binomial, size, n, p),
        "chisquare": lambda df, size=None: _sample(distributions.Chi2, size, df),
        "dirichlet": lambda alpha, size=None: _sample(distributions.Dirichlet, size, alpha),
        "exponential": lambda scale=1.0, size=None: _fill(Tensor.exponential_, size, 1 / scale),
        "f": lambda dfnum, dfden, size=None: _sample(
            distributions.FisherSnedecor, size, dfnum, dfden
        ),
        "gamma": lambda shape, scale=1.0, size=None: _sample(
            distributions.Gamma, size, shape, 1 / scale
        ),
        "geometric": lambda p, size=None: _fill(Tensor.geometric_, size, p),
        "gumbel": lambda loc=0.0, scale=1.0, size=None: _sample(
            distributions.Gumbel, size, loc, scale
        ),
        "laplace": lambda loc=0.0, scale=1.0, size=None: _sample(
            distributions.Laplace, size, loc, scale
        ),
        "lognormal": lambda mean=0.0, sigma=1.0, size=None: _fill(
            Tensor.log_normal_, size, mean, sigma
        ),
        "multinomial": _multinomial,
        "multivariate_normal": lambda mean, cov, size=None: _sample(
            distributions.MultivariateNormal, size, mean, cov
        ),
        # PyTorch counts successes before n failures; NumPy, failures before n successes.
        "negative_binomial": lambda n, p, size=None: _sample(
            distributions.NegativeBinomial, size, n, 1 - p
        ),
        "normal": lambda loc=0.0, scale=1.0, size=None: Call(
            torch.normal, loc, scale, as_tuple(size)
        ),
        # NumPy's is the Lomax distribution, which starts at 0.
        "pareto": lambda a, size=None: rescaled(_sample(distributions.Pareto, size, 1, a), -1),
        "permutation": _permutation,
        "poisson": lambda lam=1.0, size=None: _sample(distributions.Poisson, size, lam),
        "randint": _randint,
        "shuffle": _permutation,
        "standard_cauchy": lambda size=None: _fill(Tensor.cauchy_, size),
        "standard_t": lambda df, size=None: _sample(distributions.StudentT, size, df),
        "uniform": lambda low=0.0, high=1.0, size=None: (
            Call(torch.rand, as_tuple(size))
            if (low, high) == (0, 1)
            else _fill(Tensor.uniform_, size, low, high)
        ),
        "vonmises": lambda mu, kappa, size=None: _sample(distributions.VonMises, size, mu, kappa),
        "weibull": lambda a, size=None: _sample(distributions.Weibull, size, 1, a),
    }
)
