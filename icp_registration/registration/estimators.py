"""Each method as one function: weigh the matches by the kernel, and find the next motion."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.options.registration import Part
from icp_registration.registration import kernels, solvers
from icp_registration.registration.matches import Matches
from icp_registration.registration.metrics import METRICS
from icp_registration.registration.pair import Pair

Step = tuple[Floats, float, float]
"""The motion about the pivot: x, y, z, a rotation vector, and the log of a scale. Then the robust
standard deviation of the residuals. Then the motion's effect, which is the RMS change in the
residuals: a slide along a corridor has next to none."""

Estimator = Callable[[Matches, float], Step]
"""Takes the matches and the kernel's least sigma."""


def make_estimator(method: Part, pair: Pair, free: Floats | None) -> Estimator:
    """`free` restricts the motion to combinations of its rows."""
    kernel = kernels.NUMBERS[pair.options.kernel]
    if method == "point_to_point" and free is None:
        return functools.partial(_closed_form, kernel, pair.planar, pair.options.estimate_scale)
    free = pair.motions if free is None else free
    if callable(method):
        return functools.partial(_custom, kernel, method, free)
    # The closed form cannot hold a direction still, but Gauss-Newton reaches the same minimum.
    return functools.partial(_linearised, kernel, method, free)


def _closed_form(
    kernel: int, planar: bool, scaled: bool, matches: Matches, least_sigma: float
) -> Step:
    sigma = kernels.weigh(kernel, matches.distances, matches.weights, least_sigma)
    points = matches.moved, matches.partners, matches.weights
    return solvers.svd_step(*points, matches.pose, planar, scaled), sigma, np.inf


def _linearised(
    kernel: int, method: str, free: Floats, matches: Matches, least_sigma: float
) -> Step:
    residuals = METRICS[method](matches)
    return solvers.robust_step(*residuals, matches.weights, matches.pose, free, kernel, least_sigma)


def _custom(
    kernel: int, function: Callable[..., Any], free: Floats, matches: Matches, least_sigma: float
) -> Step:
    pair, pose = matches.pair, matches.pose
    sigma = kernels.weigh(kernel, matches.distances, matches.weights, least_sigma)
    step = se3.checked(function(matches), "an estimator's result")
    units = np.repeat([1.0, pair.source.radius], 3)
    wanted = se3.motion_between(pose, step @ pose) * units
    amounts = np.linalg.lstsq((free * units).T, wanted, rcond=None)[0]
    return np.append(amounts @ free, 0.0), sigma, np.inf
