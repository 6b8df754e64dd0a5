"""The pairs of points that the parts of the loop hand to one another."""

from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats, Indices, Singles
from icp_registration.compiled import compiled
from icp_registration.registration.pair import Pair


@dataclass
class Matches:
    """One row for each match. Coordinates are in the reference's axes, relative to its middle."""

    pair: Pair
    pose: Floats
    threshold: float
    source_rows: Indices
    """Rows in `pair.source.points`."""
    reference_rows: Indices
    """Rows in `pair.reference.points`."""
    source: Singles
    """(N, 3) source points at the current pose."""
    reference: Singles
    """(N, 3) their partners."""
    distances: Singles
    weights: Singles
    """Zero for a match that a filter dropped."""

    def __len__(self) -> int:
        return len(self.distances)

    @property
    def reference_normals(self) -> Singles:
        """(N, 3), of either sign. Zero where too few points are near."""
        return self.pair.reference.patches(self.reference_rows)[:, :3]

    @property
    def source_normals(self) -> Singles:
        """As `reference_normals`, at the current pose."""
        return turned(self.pose, self.pair.source.patches(self.source_rows))


def collect(
    pair: Pair, pose: Floats, threshold: float, rows: Indices, moved: Singles, found: Indices
) -> Matches:
    """The matches among `found` that lie within `threshold`. `moved` are the source's `rows`."""
    return Matches(
        pair, pose, threshold, *_collect(rows, moved, found, pair.reference.points, threshold)
    )


@compiled
def placed(pose: Floats, points: Singles, rows: Indices) -> Singles:
    """These rows of `points`, moved by `pose`."""
    (a, b, c, tx), (d, e, f, ty), (g, h, k, tz) = pose[0], pose[1], pose[2]
    moved = np.empty((len(rows), 3), np.float32)
    for i in range(len(rows)):
        row = np.uint32(rows[i])
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        moved[i, 0] = a * x + b * y + c * z + tx
        moved[i, 1] = d * x + e * y + f * z + ty
        moved[i, 2] = g * x + h * y + k * z + tz
    return moved


@compiled
def turned(pose: Floats, vectors: Singles) -> Singles:
    """The first three columns of `vectors`, turned by `pose` without its scale."""
    turn = np.zeros((4, 4))
    scale = np.sqrt(pose[0, 0] ** 2 + pose[1, 0] ** 2 + pose[2, 0] ** 2)
    for row in range(3):
        for column in range(3):
            turn[row, column] = pose[row, column] / scale
    rows = np.empty(len(vectors), np.int32)
    for i in range(len(rows)):
        rows[i] = i
    return placed(turn, vectors, rows)


@compiled
def _collect(
    rows: Indices, moved: Singles, found: Indices, targets: Singles, threshold: float
) -> tuple[Indices, Indices, Singles, Singles, Singles, Singles]:
    size = len(rows)
    source_rows, reference_rows = np.empty(size, np.int32), np.empty(size, np.int32)
    source, reference = np.empty((size, 3), np.float32), np.empty((size, 3), np.float32)
    distances, weights = np.empty(size, np.float32), np.empty(size, np.float32)
    n = np.uint64(0)
    for i in range(
        size
    ):  # Always writes, and moves on only after a match: no branch to mispredict.
        row = np.uint32(max(found[i], 0))
        squared = np.float32(0)
        for axis in range(3):
            source[n, axis], reference[n, axis] = moved[i, axis], targets[row, axis]
            squared += (moved[i, axis] - targets[row, axis]) ** 2
        distance = np.sqrt(squared)
        source_rows[n], reference_rows[n], distances[n], weights[n] = rows[i], row, distance, 1
        n += np.uint64((found[i] >= 0) & (distance <= threshold))
    return (
        source_rows[:n],
        reference_rows[:n],
        source[:n],
        reference[:n],
        distances[:n],
        weights[:n],
    )
