"""The merged map as a cloud file that localisation can load."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from icp_registration.geometry import se3, voxels
from icp_registration.geometry.cloud import returns
from icp_registration.geometry.preparation import inside
from icp_registration.io.columns import fits_float32
from icp_registration.io.files import write_cloud
from icp_registration.options.registration import Options
from icp_registration.replay.merged_map import MergedMap
from icp_registration.replay.steps import Step

MAX_POINTS = 20_000_000


class MapFile:
    """Without a voxel size, it takes half of that of the first match."""

    def __init__(self, path: Path, voxel_size: float | None, options: Options) -> None:
        self._path, self._voxel_size, self._options = path, voxel_size, options
        self._map: MergedMap | None = None

    def add(self, step: Step) -> None:
        if step.outcome is None or step.pose is None:
            return
        points, result = step.outcome.cloud.points, step.outcome.result
        self._voxel_size = self._voxel_size or result.voxel_size / 2
        self._map = self._map or MergedMap(self._voxel_size, MAX_POINTS)
        # A crop is there to remove the vehicle itself, which would leave a trail through the map.
        keep = returns(points) & inside(points, self._options)
        thinned = voxels.voxel_means(points, keep, np.zeros(3), self._map.voxel_size)
        self._map.add(se3.apply(result.transform, thinned))

    def write(self, warn: Callable[[str], None]) -> None:
        if self._map is None:
            warn(f"{self._path} is not written, because no scan was accepted")
            return
        points = self._map.points()
        if self._map.voxel_size != self._voxel_size:
            size = self._map.voxel_size
            warn(f"the map's voxels grew to {size:.3g} m to stay within {MAX_POINTS:,} points")
        write_cloud(self._path, points.astype(np.float32) if fits_float32(points) else points)
