"""Each method as one function: weigh the matches by the kernel, and find the next motion."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.options.registration import Part
from icp_registration.registration import kernels, solvers
from icp_registration.registration.matches import Matches
from icp_registration.registration.metrics import METRICS
from icp_registration.registration.pair import Pair


class Step(NamedTuple):
    motion: Floats
    """About the pivot: x, y, z, a rotation vector, and the log of a scale."""
    sigma: float
    """The robust standard deviation of the residuals."""
    effect: float = np.inf
    """The RMS change in the residuals. A slide along a corridor has next to none."""


Estimator = Callable[[Matches, float], Step]
"""Takes the matches and the kernel's least sigma."""


def make_estimator(method: Part, pair: Pair, free: Floats | None) -> Estimator:
    """`free` restricts the motion to combinations of its rows."""
    if callable(method):
        return functools.partial(_custom, method, free)
    if method == "point_to_point" and free is None:
        return _closed_form
    # The closed form cannot hold a direction still, but Gauss-Newton reaches the same minimum.
    return functools.partial(_linearised, method, pair.motions if free is None else free)


def _closed_form(matches: Matches, least_sigma: float) -> Step:
    pair = matches.pair
    sigma = kernels.weigh(pair.options.kernel, matches.distances, matches.weights, least_sigma)
    points = matches.moved, matches.partners, matches.weights
    return Step(
        solvers.svd_step(*points, matches.pose, pair.planar, pair.options.estimate_scale), sigma
    )


def _linearised(method: str, free: Floats, matches: Matches, least_sigma: float) -> Step:
    directions, values, sizes, levers = METRICS[method](matches)
    sigma = kernels.weigh(matches.pair.options.kernel, sizes, matches.weights, least_sigma)
    columns = solvers.jacobians(directions, values, levers, matches.weights, matches.pose)
    system = solvers.gram(columns)
    motion = solvers.gauss_newton_step(system, free)
    return Step(motion, sigma, solvers.effect(system, motion))


def _custom(
    function: Callable[..., Any], free: Floats | None, matches: Matches, least_sigma: float
) -> Step:
    pair, pose = matches.pair, matches.pose
    sigma = kernels.weigh(pair.options.kernel, matches.distances, matches.weights, least_sigma)
    step = se3.checked(function(matches), "an estimator's result")
    free = pair.motions if free is None else free
    units = np.repeat([1.0, pair.source.radius], 3)
    wanted = se3.motion_between(pose, step @ pose) * units
    amounts = np.linalg.lstsq((free * units).T, wanted, rcond=None)[0]
    return Step(np.append(amounts @ free, 0.0), sigma)
