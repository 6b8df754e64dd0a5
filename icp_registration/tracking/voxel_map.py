"""Scans merged into one point for each voxel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats, Indices, Mask
from icp_registration.geometry import voxels


@dataclass(frozen=True, eq=False)
class VoxelMap:
    rows: Floats
    """(N, 3 or more): x, y and z, then anything else that is to be averaged."""
    weights: Floats
    """How many rows each stands for, so that a map settles and does not follow the last scan."""

    @classmethod
    def of(cls, rows: Floats) -> "VoxelMap":
        return cls(rows, np.ones(len(rows)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def points(self) -> Floats:
        return self.rows[:, :3]

    def select(self, kept: Mask) -> "VoxelMap":
        return VoxelMap(self.rows.compress(kept, axis=0), self.weights[kept])


def merged(maps: Sequence[VoxelMap], voxel_size: float) -> tuple[VoxelMap, Indices]:
    """One map of them all, and the row in it of each of their rows."""
    rows = np.concatenate([part.rows for part in maps])
    weights = np.concatenate([part.weights for part in maps])
    everything = np.ones(len(rows), np.bool_)
    _, owners = voxels.voxel_owners(rows[:, :3], everything, np.zeros(3), voxel_size)
    totals = np.bincount(owners, weights).astype(np.float64, copy=False)
    means = np.column_stack([np.bincount(owners, weights * column) / totals for column in rows.T])
    return VoxelMap(means, totals), owners
