"""The pairs of points that the parts of the loop hand to one another."""

from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats, Indices, Singles
from icp_registration.compiled import compiled, vectorised
from icp_registration.registration.pair import Pair


@dataclass
class Matches:
    """Each source point in use, with its partner. One without a partner has weight zero.

    Coordinates are in the reference's axes, relative to its middle. They are stored as (3, N),
    which vectorises; the properties show them as (N, 3), for parts of your own.
    """

    pair: Pair
    pose: Floats
    threshold: float
    source_rows: Indices
    """Rows in `pair.source.points`."""
    moved: Singles
    """Those points at the current pose."""
    reference_rows: Indices
    """Rows in `pair.reference.points`."""
    partners: Singles
    distances: Singles
    weights: Singles

    def __len__(self) -> int:
        return len(self.distances)

    def reference_patches(self) -> Singles:
        """(6, N), as `Surface.patches`."""
        return self.pair.reference.patches(self.reference_rows)

    def turned_normals(self) -> Singles:
        """(3, N): the source's normals at the current pose."""
        # A normal is costly, and a point without a weight has no use for its own.
        rows = self.source_rows * (self.weights > 0)
        return placed(self.pose, self.pair.source.patches(rows), False)

    @property
    def source(self) -> Singles:
        return self.moved.T

    @property
    def reference(self) -> Singles:
        return self.partners.T

    @property
    def source_normals(self) -> Singles:
        """Of either sign, and zero where too few points are near. Valid where there is a weight."""
        return self.turned_normals().T

    @property
    def reference_normals(self) -> Singles:
        return self.reference_patches()[:3].T


def collect(
    pair: Pair, pose: Floats, threshold: float, rows: Indices, moved: Singles, found: Indices
) -> Matches:
    """The matches for what a matcher `found`. Those beyond `threshold` get no weight."""
    return Matches(
        pair,
        pose,
        threshold,
        rows,
        moved,
        *_collect(moved, found, pair.reference.points, threshold),
    )


@vectorised
def placed(pose: Floats, columns: Singles, are_points: bool) -> Singles:
    """The first three rows of `columns`, moved by `pose`. Directions are only turned."""
    unit = 1.0 if are_points else 1 / np.sqrt(pose[0, 0] ** 2 + pose[1, 0] ** 2 + pose[2, 0] ** 2)
    moved = np.empty((3, columns.shape[1]), np.float32)
    for row in range(3):
        a, b, c = unit * pose[row, 0], unit * pose[row, 1], unit * pose[row, 2]
        shift = pose[row, 3] * are_points
        for i in range(columns.shape[1]):
            moved[row, i] = a * columns[0, i] + b * columns[1, i] + c * columns[2, i] + shift
    return moved


@compiled
def _collect(
    moved: Singles, found: Indices, targets: Singles, threshold: float
) -> tuple[Indices, Singles, Singles, Singles]:
    count = len(found)
    rows, partners = np.empty(count, np.int32), np.empty((3, count), np.float32)
    distances, weights = np.empty(count, np.float32), np.empty(count, np.float32)
    for i in range(count):
        rows[i] = max(found[i], 0)
    for i in range(count):
        row = np.uint32(rows[i])
        x, y, z = targets[row, 0], targets[row, 1], targets[row, 2]
        partners[0, i], partners[1, i], partners[2, i] = x, y, z
    for i in range(count):
        x, y, z = (
            moved[0, i] - partners[0, i],
            moved[1, i] - partners[1, i],
            moved[2, i] - partners[2, i],
        )
        distances[i] = np.sqrt(x * x + y * y + z * z)
    for i in range(count):
        weights[i] = (found[i] >= 0) & (distances[i] <= np.float32(threshold))
    return rows, partners, distances, weights
