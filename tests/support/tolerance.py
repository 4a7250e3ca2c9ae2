"""How far from the float64 reference each element of a result may lie.

The rounding error of a sum grows with its terms, not with the result, which may cancel. So each
operator has a rule that gives, per element, an allowance in units of the dtype's epsilon. One
wrong, missing or repeated term exceeds it by orders of magnitude.
"""

from collections import ChainMap

import families
import numpy as np
import reference
from methods import last_method

# A sum of random terms errs by about one epsilon of their total magnitude, in any order.
SUM = 8
# A polynomial exp or log, a division and a sum of positive terms.
TRANSCENDENTAL = 16
# F(4x4, 3x3) scales intermediate values up by a factor of a hundred before they cancel.
WINOGRAD = 64
# The largest slope of any activation, which is that of hard_swish at 3.
STEEPEST = 1.5


def _magnitudes(arrays):
    return [np.abs(np.asarray(array, np.float64)) for array in arrays]


def _softmax(want, args, options):
    # The rounding of x - max is an absolute error in the exponent, so a relative one here.
    return TRANSCENDENTAL * want * (1 - np.log(np.where(want > 0, want, 1)))


def _log_softmax(want, args, options):
    return TRANSCENDENTAL * (1 + np.abs(want))


def _activation(want, args, options):
    if not options.get("act_type", "").startswith("gelu"):
        return TRANSCENDENTAL * np.abs(want)
    # As in softmax, the rounding of the exponent is a relative error in the tail.
    tail = np.abs(want / np.asarray(args[0], np.float64))
    return np.abs(want) * (TRANSCENDENTAL - 4 * np.log(np.where(tail > 0, tail, 1)))


def _own_statistics(normalize):
    def rule(want, args, options):
        # The mean is a sum, whose terms have about the row's deviation.
        gamma, beta = _magnitudes(args[1:])
        zero = np.zeros_like(gamma)
        scaled = normalize(args[0], gamma, zero, **options)
        return SUM * (np.abs(scaled) + normalize(args[0], zero, gamma + beta, **options))

    return rule


def _rope(want, args, options):
    (x,), positions = _magnitudes(args[:1]), np.abs(reference._wide(options["positions"]))
    pairs = reference.rope_pairs(x.shape[-1], options.get("interleaved"))
    lengths = np.empty(x.shape)
    lengths[..., pairs] = x[..., pairs].sum(-2, keepdims=True)
    # An angle is rounded as a float64, in the reference too. A narrower result cannot show that.
    is_narrow = np.asarray(args[0]).dtype.kind == "f" and np.asarray(args[0]).itemsize < 8
    return lengths * (2 if is_narrow else 4 + 4 * positions[..., None])


def _batch_norm(want, args, options):
    _, mean, inverse = reference.batch_norm(*args, **options | {"output_mean_var": True})
    x, gamma, beta = _magnitudes(args[:3])
    gamma, beta, mean, inverse = (
        reference.along_channels(p, x.ndim, options.get("axis", 1))
        for p in (gamma, beta, mean, inverse)
    )
    gamma = 1 if options.get("fix_gamma") else gamma
    # The mean of a batch is itself a sum, whose terms have about the channel's deviation.
    spread = 1 if options.get("training") else 0
    return SUM * (((x + np.abs(mean)) * inverse + spread) * gamma + beta)


def _attention(want, args, options):
    query, key, value, mask = [*args, options.get("mask")][:4]
    lengths = (np.linalg.norm(np.nan_to_num(x, posinf=0), axis=-1) for x in _magnitudes(args[:2]))
    scale = options.get("scale", max(np.shape(query)[-1], 1) ** -0.5)
    # The rounding of a score is an absolute error in an exponent, so a relative one in a weight.
    exponents = abs(scale) * next(lengths)[..., None] * next(lengths).max(initial=0)
    terms = reference.attention(query, key, *_magnitudes([value]), **options | {"mask": mask})
    return (TRANSCENDENTAL + exponents) * terms


def _batch_dot(want, args, options):
    return SUM * reference.batch_dot(*_magnitudes(args), **options)


def _fused(linear_rule):
    def rule(want, args, options):
        plain = dict(options)
        activation, residual = plain.pop("activation", None), plain.pop("residual", None)
        allowed = linear_rule(want, args, plain)
        if residual is not None:
            allowed = allowed + _magnitudes([residual])[0]
        if activation is None:
            return allowed
        # An infinite sum may have a finite result.
        return STEEPEST * np.where(allowed < np.inf, allowed, 0) + TRANSCENDENTAL * np.abs(want)

    return rule


def _fully_connected(want, args, options):
    return SUM * reference.fully_connected(*_magnitudes(args), **options)


def of_last_convolution(terms):
    """Return the allowance for sums of these magnitudes, by the method that last ran."""
    finite = terms[np.isfinite(terms)]
    if finite.size and last_method("convolution") == "winograd":
        # A tile shares its error among its outputs. The median ignores spikes, which must not.
        return WINOGRAD * np.fmax(terms, np.median(finite))
    return SUM * terms


def _convolution(want, args, options):
    return of_last_convolution(reference.convolution(*_magnitudes(args), **options))


def _deconvolution(want, args, options):
    return SUM * reference.deconvolution(*_magnitudes(args), **options)


def _pooling(want, args, options):
    if options.get("pool_type", "max") == "max":
        return 0
    return SUM * reference.pooling(*_magnitudes(args), **options)


_RULES = {
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "masked_softmax": _softmax,
    "masked_log_softmax": _log_softmax,
    "layer_norm": _own_statistics(reference.layer_norm),
    "group_norm": _own_statistics(reference.group_norm),
    "rms_norm": lambda want, args, options: SUM * np.abs(want),
    "rope": _rope,
    "batch_norm": _batch_norm,
    "attention": _attention,
    "fully_connected": _fused(_fully_connected),
    "batch_dot": _batch_dot,
    "dropout": lambda want, args, options: 0,
    "convolution": _fused(_convolution),
    "deconvolution": _fused(_deconvolution),
    "pooling": _pooling,
}


@reference.quietly
def allowance(name, want, args, options):
    """Return the error allowed in each element of `want`, in epsilons.

    A convolution's depends on its method, so it must be the last one that this thread ran. An
    operator with no rule of its own is held to the relative error of an elementwise function.
    """
    # Not on import, since the families import `helpers`, which imports this.
    rules = ChainMap(_RULES, *families.collect("TOLERANCES"))
    return rules.get(name, _activation)(want, args, options)
