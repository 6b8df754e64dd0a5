"""When a laser measured each ray. Its message does not say so reliably, but its turns do.

The driver of a clockwise laser lists the rays last to first under a positive `time_increment`, and
stamps either end of the sweep. A simulator may give an increment and measure all rays at once.
"""

import contextlib
import dataclasses
from collections import deque
from collections.abc import Callable

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud, returns
from icp_registration.geometry.surface import Surface
from icp_registration.io.laserscan import RAY_TIME
from icp_registration.options.tracking import TrackerOptions
from icp_registration.registration.judging.evidence import examine
from icp_registration.registration.loop import run_icp
from icp_registration.registration.pair import Pair
from icp_registration.registration.thresholds import floor_of
from icp_registration.tracking.flat import IN_PLANE
from icp_registration.tracking.frames import FrameError
from icp_registration.tracking.headers import SECOND
from icp_registration.tracking.twists import deskewed, twist_between

_LEAD = 3
"""So many more scans must speak for an answer than against it."""
_TELLING_TURN = np.radians(1.5)
"""A smaller turn is lost in a scan's noise."""
_CLEARLY_BETTER = 0.9


class _Poll:
    def __init__(self) -> None:
        self.answer = 0
        """1 or -1 for good, once it is known."""
        self._lead = 0

    def vote(self, evidence: float) -> None:
        self._lead += int(np.sign(evidence))
        if abs(self._lead) == _LEAD:
            self.answer = self._lead // _LEAD


class RayOrder:
    """What the scans of one laser have shown so far."""

    def __init__(self) -> None:
        self._direction = _Poll()
        """1 if the rays are measured as listed."""
        self._side = _Poll()
        """1 if the sweep follows its stamp, and -1 if it ends there."""
        self._poses: deque[tuple[int, Floats]] = deque(maxlen=3)
        self._straight: tuple[Surface, Floats] | None = None
        """The last scan taken without turning, and its pose."""

    def forget_poses(self) -> None:
        """For a track that starts anew."""
        self._poses.clear()
        self._straight = None

    @property
    def note(self) -> str:
        if not self._direction.answer:
            return "off until turns show in which order the rays are measured"
        if self._direction.answer > 0:
            return "rays first to last, from the stamp on"
        side = {1: "from the stamp on", 0: "around the stamp", -1: "up to the stamp"}
        return f"rays last to first, {side[self._side.answer]}"

    def timed(self, cloud: Cloud, options: TrackerOptions) -> tuple[Cloud, TrackerOptions]:
        """The scan with its true times, and the options that deskew by them, once that is known."""
        if not self._direction.answer:
            return cloud, options
        times = cloud.fields[RAY_TIME]
        if self._direction.answer < 0:
            # With the side unknown, the pose stays that of the sweep's middle, as without deskew.
            times = (1 + self._side.answer) / 2 * times[-1] - times
        options = options.updated(time_field=RAY_TIME, time_unit="s")
        return dataclasses.replace(cloud, fields={RAY_TIME: times}), options

    def watch_bend(
        self, cloud: Cloud, pair: Pair, pose: Floats, twist: Floats, has_map: bool
    ) -> None:
        """Take an accepted scan, and see whether deskew in either order makes it fit better."""
        times = cloud.fields[RAY_TIME]
        turn = abs(twist[5] * times[-1])
        if turn < _TELLING_TURN / 3:
            self._straight = pair.source, pose
        if self._direction.answer or not _TELLING_TURN < turn < np.pi:
            return
        if not has_map:  # A local map is as bent as the scans that it is made of.
            if self._straight is None:
                return
            pair = dataclasses.replace(pair, reference=self._straight[0])
            pose = se3.inverse(self._straight[1]) @ pose
        valid = returns(cloud.points)
        cloud, offsets = Cloud(cloud.points[valid]), (times - times[-1] / 2)[valid]
        forward, still, backward = (
            _misfit(deskewed(cloud, offsets, sign * twist * IN_PLANE), pair, pose)
            for sign in (1, 0, -1)
        )
        if min(forward, backward) < _CLEARLY_BETTER * min(still, max(forward, backward)):
            self._direction.vote(backward - forward)

    def watch_lag(
        self, cloud: Cloud, stamp: int, pose: Floats, odometry_at: Callable[[int], Floats]
    ) -> None:
        """Take an accepted scan: a turn shows in the scans before the odometry's, or after it."""
        if self._side.answer or self._direction.answer > 0:
            return
        self._poses.append((stamp, pose))
        half = float(cloud.fields[RAY_TIME][-1]) / 2 * SECOND
        if len(self._poses) < 3 or not np.isfinite(half):
            return
        # The newest scan is left out, because the odometry after it is still to come.
        (first, before), (last, after), _ = self._poses
        with contextlib.suppress(FrameError):
            late, early = (
                _turn(odometry_at(first + shift), odometry_at(last + shift))
                for shift in (round(half), -round(half))
            )
            if abs(late - early) > _TELLING_TURN:
                turn = _turn(before, after)
                self._side.vote(abs(turn - early) - abs(turn - late))


def _misfit(cloud: Cloud, pair: Pair, pose: Floats) -> float:
    """How far the points stay from the reference's walls, after ICP from this pose."""
    origin = pair.source.origin
    pair = dataclasses.replace(pair, source=Surface(cloud.points - origin, origin, 0.0))
    evidence = examine(pair, run_icp(pair, pair.local(pose), floor_of(pair)).pose)
    gaps, most = evidence.residuals.sizes, pair.reference.resolution / 2
    return float(np.where(evidence.near, np.minimum(gaps, most), most).mean())


def _turn(before: Floats, after: Floats) -> float:
    return float(twist_between(before, after, 1.0)[5])
