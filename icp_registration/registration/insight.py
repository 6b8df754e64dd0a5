"""Looking into an alignment: each point's distance, and whether restarts agree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import CloudLike, as_cloud, returns
from icp_registration.geometry.neighbours import nearest
from icp_registration.registration import thresholds
from icp_registration.registration.loop import run_icp
from icp_registration.registration.pair import Unusable, prepare
from icp_registration.registration.reference import Reference
from icp_registration.registration.register import with_options

_RESTARTS = 10
_TURN = np.radians(5)


def distances(
    source: CloudLike, reference: CloudLike | Reference, transform: ArrayLike | None = None
) -> Floats:
    """How far each source point is from the nearest reference point, after `transform`.

    Neither cloud is downsampled. A no-return gets NaN.
    """
    points = as_cloud(source).points
    reference, options = with_options(reference, {"downsample": False, "outlier_filter": "none"})
    matrix = np.eye(4) if transform is None else se3.checked(transform, "transform", scaled=True)
    result, keep = np.full(len(points), np.nan), returns(points)
    if reference.count:
        surface = reference.surface(options)
        moved = se3.apply(matrix, points[keep]) - surface.origin
        partners = surface.points[nearest(surface.tree, moved.T.astype(np.float32))]
        result[keep] = np.linalg.norm(moved - partners, axis=1)
    return result


@dataclass(frozen=True, eq=False)
class Stability:
    """Where ICP ends when restarted around a pose. The spreads are NaN if it cannot run."""

    transforms: tuple[Floats, ...]
    translation_spread: float
    """RMS distance between where the pose and where a restart put the source's middle."""
    rotation_spread: float
    """RMS angle between the pose and a restart, in radians."""
    stable: bool
    """Every restart came back to within the reference's resolution."""


def stability(
    source: CloudLike, reference: CloudLike | Reference, transform: ArrayLike, **options: Any
) -> Stability:
    """Restart local ICP ten times, each with a seeded turn of up to ±5° about each axis."""
    reference, settings = with_options(reference, options)
    guess = se3.checked(transform, "transform", scaled=settings.estimate_scale)
    pair = prepare(as_cloud(source), reference, settings)
    if isinstance(pair, Unusable):
        return Stability((), np.nan, np.nan, False)
    centre = pair.local(guess)
    turns = np.zeros((_RESTARTS, 6))
    first = 5 if pair.planar else 3
    turns[:, first:] = np.random.default_rng(0).uniform(-_TURN, _TURN, (_RESTARTS, 6 - first))
    widest = thresholds.widest(pair)
    poses = [run_icp(pair, se3.moved_by(centre, turn), widest).pose for turn in turns]
    shifts = np.array([np.linalg.norm(pose[:3, 3] - centre[:3, 3]) for pose in poses])
    angles = np.array(
        [se3.angle(se3.rigid(pose) @ se3.inverse(se3.rigid(centre))) for pose in poses]
    )
    return Stability(
        tuple(pair.transform(pose, guess) for pose in poses),
        float(np.sqrt(np.mean(shifts**2))),
        float(np.sqrt(np.mean(angles**2))),
        bool(np.hypot(shifts, angles * pair.source.radius).max() < pair.reference.resolution),
    )
