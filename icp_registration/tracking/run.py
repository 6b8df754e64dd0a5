"""One tracker from its start to the next reset, fed with what TF knows of the robot."""

import contextlib
import functools
from collections.abc import Callable, Hashable

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.io.laserscan import RAY_TIME
from icp_registration.options.tracking import TrackerOptions
from icp_registration.registration.reference import Reference
from icp_registration.registration.result import Result
from icp_registration.tracking.frames import FrameError
from icp_registration.tracking.headers import SECOND
from icp_registration.tracking.outcome import BasePose
from icp_registration.tracking.placement import Placement, Sighting
from icp_registration.tracking.ray_order import RayOrder
from icp_registration.tracking.starts import Start
from icp_registration.tracking.tracker import Tracker
from icp_registration.tracking.twists import twist_between


class Run:
    def __init__(
        self,
        key: Hashable,
        asked: Start,
        start: Start,
        placement: Placement,
        rays: RayOrder,
        warn: Callable[[str], None],
    ) -> None:
        self.key, self.asked = key, asked
        """The frames that it is for, and the newest request for a start that it has seen."""
        self.tracker = Tracker()
        self.prediction = ""
        self.last_pose: tuple[BasePose | None, int] = None, 0
        self._start, self._placement, self._warn = start, placement, warn
        self._anchor: tuple[tuple[str, str], Floats] | None = None
        """The pose that the base had in an odometry frame at the start, under both names."""
        self._odometry_frame: str | None = None
        self._rays = rays
        rays.forget_poses()

    def step(
        self,
        seen: Sighting,
        cloud: Cloud,
        reference: Reference | None,
        options: TrackerOptions,
        use_odometry: bool,
    ) -> Result:
        if options.time_field or not options.deskew or RAY_TIME not in cloud.fields:
            return self._update(seen, cloud, reference, options, use_odometry)
        tracker, rays = self.tracker, self._rays
        timed, options = rays.timed(cloud, options)
        result = self._update(seen, timed, reference, options, use_odometry)
        if tracker.sweep and not tracker.sweep.broken:
            tracker.sweep.note = rays.note
        if tracker.matches and tracker.twist is not None and not result.weak_directions:
            has_map = reference is not None
            rays.watch_bend(cloud, tracker.matches.pair, result.transform, tracker.twist, has_map)
            # Other nodes cannot deskew a reversed scan, and would lay it beside the map unless
            # its pose is that of the sweep's middle.
            if not has_map and (frame := self._odometry_frame):
                odometry_at = functools.partial(self._placement.lookup, frame, seen.scan_frame)
                rays.watch_lag(cloud, seen.stamp, result.transform, odometry_at)
        return result

    def _update(
        self,
        seen: Sighting,
        cloud: Cloud,
        reference: Reference | None,
        options: TrackerOptions,
        use_odometry: bool,
    ) -> Result:
        tracker, lookup = self.tracker, self._placement.lookup
        tracker.reference, tracker.options = reference, options
        frame = self._placement.odometry_frame(seen) if use_odometry else None
        # Poses in two different frames do not make a motion, so one scan goes without.
        changed, self._odometry_frame = self._odometry_frame not in (None, frame), frame
        if tracker.pose is None:
            try:
                self._suggest_start(seen, frame)
            except FrameError as error:
                self._warn(f"starting without a guess: {error}")
        self.prediction = "constant velocity"
        if frame is None or changed:
            return tracker.update(cloud, seen.stamp / SECOND)

        def sensor_after(seconds: float) -> Floats:
            return lookup(frame, seen.scan_frame, seen.stamp + round(seconds * SECOND))

        def twist_during(first: float, last: float) -> Floats | None:
            with contextlib.suppress(FrameError):
                return twist_between(sensor_after(first), sensor_after(last), last - first)
            return None

        try:
            odometry = sensor_after(0)
        except FrameError as error:
            self.prediction += f", because {error}"
            return tracker.update(cloud, seen.stamp / SECOND)
        self.prediction = f"odometry in {frame}"
        return tracker.update(cloud, seen.stamp / SECOND, odometry, twist_during)

    def _suggest_start(self, seen: Sighting, odometry_frame: str | None) -> None:
        """Done for every scan until one is accepted: the robot drives, and TF may come late."""
        start, placement = self._start, self._placement
        if start.pose is None:
            pose, known = placement.first_guess(seen)
            self.tracker.suggest(pose, trusted=known and not start.anywhere)
            return
        base, T_base_scan = placement.mount(seen)
        driven = np.eye(4)
        if odometry_frame:
            with contextlib.suppress(FrameError):
                driven = self._driven(odometry_frame, base, seen.stamp)
        pose = start.pose @ driven @ T_base_scan
        self.tracker.suggest(pose, start.covariance, clicked=start.covariance is not None)

    def _driven(self, frame: str, base: str, stamp: int) -> Floats:
        """The base's pose now, in the base as it stood at the start."""
        now = self._placement.lookup(frame, base, stamp)
        if self._anchor is None or self._anchor[0] != (frame, base):
            self._anchor = (frame, base), now
            if self._start.stamp:
                self._anchor = (frame, base), self._placement.lookup(frame, base, self._start.stamp)
        return se3.inverse(self._anchor[1]) @ now
