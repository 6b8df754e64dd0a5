"""Finding isolated points."""

import numpy as np

from icp_registration.arrays import Mask, Singles
from icp_registration.compiled import compiled
from icp_registration.geometry.k_nearest import k_nearest
from icp_registration.geometry.kdtree import KdTree
from icp_registration.geometry.neighbours import new_ball, within
from icp_registration.geometry.surface import Surface
from icp_registration.options.registration import Options
from icp_registration.parallel import in_chunks


def inliers(surface: Surface, options: Options) -> Mask:
    """Which of the surface's points pass `options.outlier_filter`."""
    tree, points, k = surface.tree, surface.points, options.outlier_neighbors
    if options.outlier_filter == "radius":
        # By default, a disc that would hold four times the neighbours asked for.
        radius = options.outlier_radius or surface.spacing * float(np.sqrt(4 * k / np.pi))
        return np.concatenate(
            in_chunks(lambda c: _crowded(tree, points[c], radius, k), len(points), options.threads)
        )
    k = min(k, len(points) - 1)
    sums = np.concatenate(
        in_chunks(
            lambda c: k_nearest(tree, points[c], k + 1)[1].sum(axis=1, dtype=np.float64),
            len(points),
            options.threads,
        )
    )
    return sums <= sums.mean() + options.outlier_sigmas * sums.std()


@compiled
def _crowded(tree: KdTree, points: Singles, radius: float, others: int) -> Mask:
    ball = new_ball(others + 1)
    crowded = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        crowded[i] = within(tree, points[i, 0], points[i, 1], points[i, 2], radius, ball) > others
    return crowded
