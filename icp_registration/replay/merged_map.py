"""All accepted scans in one cloud, which grows with the ground covered and not with time."""

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.tracking.voxel_map import VoxelMap, merged

_FEWEST_TO_MERGE = 100_000
_COARSENING = 1.5


class MergedMap:
    """Beyond `limit` points, its voxels grow."""

    def __init__(self, voxel_size: float, limit: int) -> None:
        self.voxel_size, self._limit = voxel_size, limit
        self._parts = [VoxelMap.of(np.empty((0, 3)))]
        self._unmerged = 0

    def add(self, points: Floats) -> None:
        """(N, 3) finite points in the map's frame."""
        self._parts.append(VoxelMap.of(points))
        self._unmerged += len(points)
        # Merging only when the new matches the old in size keeps the total work linear.
        if self._unmerged > max(len(self._parts[0]), _FEWEST_TO_MERGE):
            self._merge()

    def points(self) -> Floats:
        self._merge()
        return self._parts[0].points

    def _merge(self) -> None:
        while self._unmerged:
            self._parts, self._unmerged = [merged(self._parts, self.voxel_size)[0]], 0
            if len(self._parts[0]) > self._limit:
                self.voxel_size *= _COARSENING
                self._unmerged = len(self._parts[0])
