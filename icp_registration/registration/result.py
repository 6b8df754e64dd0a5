"""What a registration returns."""

from dataclasses import dataclass

from icp_registration.arrays import Floats


@dataclass(frozen=True, eq=False)
class Iteration:
    """One pass of the ICP loop. Lengths are in the cloud's unit."""

    transform: Floats
    """The pose after this iteration."""
    method: str
    points: int
    """Source points in use at this level."""
    matches: int
    """Matches that passed the filters."""
    many_to_one: float
    """The share of those whose reference point another match also uses."""
    error: float
    """Their RMS distance before the step."""
    threshold: float
    step: float
    """How far the step moved the points, as an RMS distance."""


@dataclass(frozen=True, eq=False)
class Result:
    """A pose, and how far to trust it. Lengths are in the cloud's unit."""

    transform: Floats
    """4×4, takes source points into the reference's frame."""
    accepted: bool
    """Whether the pose is right within its covariance."""
    reason: str
    """Why it is not accepted, in plain words. Empty when it is."""
    converged: bool
    """Whether the loop settled. Reaching the cap is not convergence."""
    stop_reason: str
    iterations: int
    fitness: float
    """`inliers` as a share of `points`."""
    rmse: float
    """RMS distance from the inliers to their matches, NaN with none."""
    covariance: Floats
    """6×6 in ROS order, in the reference's axes, about the source's origin."""
    inliers: int
    """Source points with a reference point within `threshold` at the final pose."""
    points: int
    """Source points used, after downsampling."""
    no_returns: int
    """Source points dropped as NaN, infinite or repeated (0, 0, 0)."""
    threshold: float
    """The matching threshold at the end."""
    voxel_size: float
    """The voxel size used, given or derived."""
    max_distance: float
    """The matching threshold at the start, given or derived."""
    weak_directions: tuple[str, ...] = ()
    """Motions that the geometry does not constrain, in words. The guess is kept along them."""
    used_global_search: bool = False
    scale: float = 1.0
    """The factor within `transform`, where `estimate_scale` is on."""
    trace: tuple[Iteration, ...] = ()
    """Every iteration, where `trace` is on."""
