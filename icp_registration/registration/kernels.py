"""Robust kernels, as weights for iteratively reweighted least squares."""

import numpy as np

from icp_registration.arrays import Singles
from icp_registration.compiled import compiled

# Each kernel's width in standard deviations, for 95% efficiency on Gaussian residuals.
_WIDTHS = {
    "least_squares": np.inf,
    "huber": 1.345,
    "tukey": 4.685,
    "cauchy": 2.385,
    "welsch": 2.985,
    "geman_mcclure": 3.787,
}
NUMBERS = {name: number for number, name in enumerate(_WIDTHS)}
_WIDTH_BY_NUMBER = tuple(_WIDTHS.values())
_HUBER, _TUKEY, CAUCHY, _WELSCH = (NUMBERS[n] for n in ("huber", "tukey", "cauchy", "welsch"))
_SIGMA_PER_MEDIAN = 1.4826


@compiled
def weigh(kernel: int, sizes: Singles, weights: Singles, least_sigma: float) -> float:
    """Multiply `weights` by the kernel's weight for residuals of these sizes.

    Returns the residuals' robust standard deviation. The kernel takes `least_sigma` for it while
    that is larger, so that a pose still far off is not held in place by what happens to fit.
    """
    sigma = robust_sigma(sizes, weights)
    if _WIDTH_BY_NUMBER[kernel] < np.inf:
        _weigh(kernel, sizes, weights, _WIDTH_BY_NUMBER[kernel] * max(sigma, least_sigma))
    return sigma


@compiled
def robust_sigma(sizes: Singles, weights: Singles) -> float:
    """From the median of the `sizes` that have a weight, to about 1%."""
    # The top bits of a positive float are its logarithm, so they index a histogram of any range.
    shift = 20
    bits = sizes.view(np.uint32)
    counts = np.zeros(1 << (31 - shift), np.int32)
    total, place = 0, len(counts) - 1
    for i in range(len(bits)):
        own = (bits[i] & 0x7FFFFFFF) >> shift
        counts[np.uint32(own)] += weights[i] > 0
        total, place = total + (weights[i] > 0), min(place, own)
    below, place = 0, place if total else 0
    while 2 * (below + counts[place]) < total:
        below += counts[place]
        place += 1
    between = (total / 2 - below) / max(counts[place], 1)
    median = np.uint32((place + between) * (1 << shift)).view(np.float32)
    return _SIGMA_PER_MEDIAN * np.float64(median)


@compiled
def _weigh(kernel: int, sizes: Singles, weights: Singles, width: float) -> None:
    one, per_width = np.float32(1), np.float32(1 / max(width, 1e-30))
    for i in range(len(sizes)):
        size = min(sizes[i] * per_width, np.float32(1e9))
        squared = size * size
        if kernel == _HUBER:
            weights[i] /= max(size, one)
        elif kernel == _TUKEY:
            weights[i] *= max(one - squared, np.float32(0)) ** 2
        elif kernel == CAUCHY:
            weights[i] /= one + squared
        elif kernel == _WELSCH:
            weights[i] *= np.exp(-squared)
        else:
            weights[i] /= (one + squared) * (one + squared)
