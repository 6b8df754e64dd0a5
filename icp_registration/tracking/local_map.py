"""What odometry matches against: a bounded map of the scans so far."""

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3, voxels
from icp_registration.geometry.cloud import Cloud
from icp_registration.options.tracking import TrackerOptions
from icp_registration.registration.pair import Pair
from icp_registration.registration.reference import Reference

_SCANS_WORTH = 5
"""The map holds at most this many times the points of one thinned scan."""
_FEWEST_POINTS = 3000
_NEW_SHARE = 0.04
"""A scan is added when this much more of it is unexplained than just after the last addition."""
_NEW_WAY = 0.1
"""Or when the sensor has moved this share of the scan's radius."""


class LocalMap:
    def __init__(self, scan: Cloud, pose: Floats, options: TrackerOptions) -> None:
        """`scan` needs at least three valid points."""
        self._options = options
        first = Reference.lazy(scan, options)
        self.voxel_size = first.voxel_size
        self._points: Floats = np.empty((0, 3))
        self._weights: Floats = np.empty(0)
        self._most_explained = 0.0
        self._merge(first.points, pose)

    def offer(self, pair: Pair, pose: Floats, explained: float) -> None:
        """Add an accepted scan if it shows enough that is new: indexing costs more than ICP."""
        self._most_explained = max(self._most_explained, explained)
        way = pair.gap(pair.local(pose), pair.local(self._pose))
        if self._options.odometry_reference == "previous_scan":
            self._points, self._weights = np.empty((0, 3)), np.empty(0)
        elif explained > self._most_explained - _NEW_SHARE and way < _NEW_WAY * pair.source.radius:
            return
        self._merge(pair.thinned + pair.source.origin, pose)

    def _merge(self, scan: Floats, pose: Floats) -> None:
        points = np.concatenate([self._points, se3.apply(pose, scan)])
        weights = np.concatenate([self._weights, np.ones(len(scan))])
        everything = np.ones(len(points), np.bool_)
        _, owners = voxels.voxel_owners(points, everything, np.zeros(3), self.voxel_size)
        # Each scan counts once in a voxel, so that the map settles and does not follow the drift.
        totals = np.bincount(owners, weights).astype(np.float64, copy=False)
        points = np.column_stack(
            [np.bincount(owners, weights * axis) / totals for axis in points.T]
        )
        room = max(_SCANS_WORTH * len(scan), _FEWEST_POINTS)
        if len(points) > room:
            offsets = points - pose[:3, 3]
            squared = np.einsum("ij,ij->i", offsets, offsets)
            squared[owners[-len(scan) :]] = 0  # What the sensor sees stays, however far.
            near = squared <= np.partition(squared, room)[room]
            points, totals = points.compress(near, axis=0), totals[near]
        self._points, self._weights = points, totals
        self._pose, self._most_explained = pose, 0.0
        self.reference = Reference.of_thinned(points, self.voxel_size, self._options)
