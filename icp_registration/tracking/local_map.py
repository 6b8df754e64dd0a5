"""What odometry matches against: a bounded map of the scans so far."""

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud, returns
from icp_registration.geometry.preparation import inside
from icp_registration.options.tracking import TrackerOptions
from icp_registration.registration.pair import MIN_POINTS, Pair
from icp_registration.registration.reference import Reference
from icp_registration.tracking.flat import levelled
from icp_registration.tracking.voxel_map import VoxelMap, merged

_SCANS_WORTH = 5
"""The map holds at most this many times the points of one thinned scan."""
_FEWEST_POINTS = 3000
_NEW_SHARE = 0.04
"""A scan is added when this much more of it is unexplained than just after the last addition."""
_NEW_WAY = 0.1
"""Or when the sensor has moved this share of the scan's radius."""
_NEW_SCALE = 2.0
"""The voxels change when the scans call for ones that are this many times larger or smaller."""
_NEW_SHAPE = 1.4
"""That is checked whenever their radius or their count of voxels has changed by this factor."""


class LocalMap:
    def __init__(self, scan: Cloud, pose: Floats, options: TrackerOptions) -> None:
        """`scan` needs at least three valid points."""
        self._options = options
        first = self._alone(scan, options)
        self._look = first.looks[0] if options.method == "colored" and first.looks else ""
        self.voxel_size, self._flat = first.voxel_size, first.surface(options, self._look).flat
        self._pose, self._most_explained = pose, 0.0
        self._shape: tuple[float, int] | None = None
        self._merge([], self._rows(first), pose)

    def offer(self, scan: Cloud, pair: Pair, pose: Floats, explained: float) -> None:
        """Add an accepted scan if it shows enough that is new: indexing costs more than ICP."""
        self._most_explained = max(self._most_explained, explained)
        way = pair.gap(pair.local(pose), pair.local(self._pose))
        known = explained > self._most_explained - _NEW_SHARE
        earlier = [self._voxels] if self._options.odometry_reference == "local_map" else []
        if rescaled := self._rescaled(scan, pair):
            self.voxel_size = rescaled.voxel_size
            self._merge(earlier, self._rows(rescaled), pose)
        elif earlier and known and way < _NEW_WAY * pair.source.radius:
            return
        elif self._look:  # The pair has shades only for the points that it matched.
            held = self._options.updated(voxel_size=self.voxel_size)
            self._merge(earlier, self._rows(self._alone(scan, held)), pose)
        else:
            self._merge(earlier, pair.thinned + pair.source.origin, pose)

    def _rescaled(self, scan: Cloud, pair: Pair) -> Reference | None:
        """The scan at its own scale, if the map's no longer suits it, as on leaving a building."""
        shape = pair.source.radius, len(pair.thinned)
        self._shape = self._shape or shape
        if self._options.voxel_size or max(map(_ratio, shape, self._shape)) < _NEW_SHAPE:
            return None
        self._shape, alone = shape, self._alone(scan, self._options)
        return alone if _ratio(alone.voxel_size, self.voxel_size) > _NEW_SCALE else None

    @staticmethod
    def _alone(scan: Cloud, options: TrackerOptions) -> Reference:
        keep = returns(scan.points) & inside(scan.points, options)
        cropped = options.min_range or options.max_range or options.crop_box
        enough = np.count_nonzero(keep) >= MIN_POINTS
        return Reference.lazy(scan.select(keep) if cropped and enough else scan, options)

    def _rows(self, scan: Reference) -> Floats:
        """Its thinned points, with their shades in a fourth column for coloured ICP."""
        surface = scan.surface(scan.options, self._look)
        shade = [] if surface.shade is None else [surface.shade]
        return np.column_stack([surface.points + surface.origin, *shade])

    def _merge(self, earlier: list[VoxelMap], rows: Floats, pose: Floats) -> None:
        # The slightest tilt, as in a first pose from TF, would make 2D scans a 3D map.
        rows[:, :3] = se3.apply(levelled(pose) if self._flat else pose, rows[:, :3])
        voxels, owners = merged([*earlier, VoxelMap.of(rows)], self.voxel_size)
        room = max(_SCANS_WORTH * len(rows), _FEWEST_POINTS)
        if len(voxels) > room:
            offsets = voxels.points - pose[:3, 3]
            squared = np.einsum("ij,ij->i", offsets, offsets)
            squared[owners[-len(rows) :]] = 0  # What the sensor sees stays, however far.
            voxels = voxels.select(squared <= np.partition(squared, room)[room])
        self._voxels, self._pose, self._most_explained = voxels, pose, 0.0
        cloud = Cloud(
            voxels.points,
            colors=voxels.rows[:, 3:].repeat(3, axis=1) if self._look == "colors" else None,
            intensity=voxels.rows[:, 3] if self._look == "intensity" else None,
        )
        self.reference = Reference.of_thinned(cloud, self.voxel_size, self._options)


def _ratio(first: float, second: float) -> float:
    return max(first / second, second / first)
