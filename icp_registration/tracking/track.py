"""The last accepted pose, and what it predicts."""

from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.registration.guess import Guess, even_covariance
from icp_registration.registration.pair import Pair
from icp_registration.registration.result import Result
from icp_registration.registration.thresholds import widest
from icp_registration.tracking import twists
from icp_registration.tracking.flat import IN_PLANE

_ODOMETRY_DRIFT = 0.03
"""How wrong odometry may be, as a share of the way, where no scan can check it."""
_SPEED_CHANGE = 0.05
"""The share by which the speed may change from scan to scan."""
_in_plane = np.outer(IN_PLANE, IN_PLANE)
"""Planar motion passes the guess's height and tilt through, and their variance must not pile up."""
_LONGEST_COAST = 10.0
"""After so many seconds, a velocity says less about the pose than the last pose does."""


@dataclass(frozen=True, eq=False)
class Moment:
    """When a scan was taken, and what odometry says of the sensor then."""

    stamp: float
    middle: float = 0.0
    """Of the sweep, in seconds after the stamp."""
    odometry: Floats | None = None
    twist: Floats | None = None


@dataclass(frozen=True, eq=False)
class Track:
    pose: Floats
    """Of the sensor, at the moment's stamp."""
    covariance: Floats
    moment: Moment
    support: float
    """What the verdict has typically given its scans."""
    fitness: float
    """Of its last scan."""
    twist: Floats | None = None
    """None until two scans have been seen in a row."""
    surprise: float | None = None
    """How far predictions have lately missed, as a displacement of the scan's points."""
    interval: float = np.inf
    """The time between the last two scans."""
    length: int = 1
    speed_covariance: Floats | None = None
    """3×3, of the linear velocity in the reference's axes."""

    def twist_at(self, moment: Moment) -> Floats | None:
        """The best estimate of the sensor's twist, before the scan is registered."""
        seconds = moment.stamp - self.moment.stamp
        if moment.twist is not None:
            return moment.twist
        if moment.odometry is not None and self.moment.odometry is not None and seconds > 0:
            return twists.twist_between(self.moment.odometry, moment.odometry, seconds)
        return self.twist

    def has_odometry(self, moment: Moment) -> bool:
        return moment.odometry is not None and self.moment.odometry is not None

    def predicted(self, moment: Moment) -> Floats:
        if moment.odometry is not None and self.moment.odometry is not None:
            return self.pose @ se3.inverse(self.moment.odometry) @ moment.odometry
        if self.twist is None:
            return self.pose
        seconds = moment.stamp - self.moment.stamp
        if seconds > _LONGEST_COAST:
            return self.pose
        return self.pose @ twists.travelled(self.twist, seconds)

    def guess(self, pair: Pair, moment: Moment, failures: int) -> Guess:
        """The prediction. It gets less certain with each failed scan, and with time."""
        predicted, radius = self.predicted(moment), pair.source.radius
        resolution, steps = (
            pair.reference.resolution,
            (moment.stamp - self.moment.stamp) / self.interval,
        )
        miss = widest(pair) / 4 if self.surprise is None else self.surprise + resolution / 4
        miss *= max(steps, 1 + failures) ** (0.5 if self.has_odometry(moment) else 1)
        # Errors along a corridor do not average out, so they add as deviations, not variances.
        drift = miss
        if self.has_odometry(moment):
            drift = _ODOMETRY_DRIFT * float(np.linalg.norm(predicted[:3, 3] - self.pose[:3, 3]))
        elif self.speed_covariance is not None:
            drift = (
                self.speed_covariance * (_in_plane[:3, :3] if pair.planar else 1)
            ).trace() ** 0.5 * (moment.stamp - self.moment.stamp)
        known = self.covariance * (_in_plane if pair.planar else 1.0)
        growth = (1 + drift / (known.diagonal()[:3].max() ** 0.5 + resolution)) ** 2
        return Guess(predicted, True, growth * known + even_covariance(miss, radius))

    def extended(
        self, pair: Pair, result: Result, support: float, moment: Moment, used: Floats | None
    ) -> "Track":
        """After an accepted scan that was deskewed with the twist `used`."""
        pose, twist, speed_covariance = (
            result.transform,
            self.twist_at(moment),
            self.speed_covariance,
        )
        seconds = moment.stamp - self.moment.stamp
        between = seconds + moment.middle - self.moment.middle
        if moment.twist is None and not self.has_odometry(moment) and min(seconds, between) > 0:
            # An error in the twist bends a sweep about its middle, so that is where its pose is
            # right. Twists taken from stamp to stamp would feed their errors back and swing.
            middle = pose if used is None else pose @ twists.travelled(used, moment.middle)
            twist, speed_covariance = self._filtered_twist(pair, middle, result.covariance, between)
            pose = middle @ twists.travelled(twist, -moment.middle) if moment.middle else middle
        miss = pair.gap(pair.local(self.predicted(moment)), pair.local(pose))
        if self.twist is None and not self.has_odometry(moment):
            miss /= 2  # That was the whole motion, of which the next prediction will know.
        return Track(
            se3.rigid(pose),
            result.covariance,
            moment,
            support=0.7 * (self.support or support) + 0.3 * support,
            fitness=result.fitness,
            twist=twist,
            surprise=max(miss, 0.7 * (self.surprise or 0)),
            interval=seconds if seconds > 0 else self.interval,
            length=self.length + 1,
            speed_covariance=speed_covariance,
        )

    def _filtered_twist(
        self, pair: Pair, middle: Floats, covariance: Floats, seconds: float
    ) -> tuple[Floats, Floats]:
        """A Kalman step on the linear velocity. It follows sharp poses at once.

        Where a pose is vague, as in a corridor, a jump is more likely its error than a new speed.
        """
        twist = twists.twist_between(self.middle_pose, middle, seconds)
        noise = (covariance + self.covariance)[:3, :3] / seconds**2
        if self.twist is None or self.speed_covariance is None:
            return twist, noise
        change = (
            _SPEED_CHANGE * np.linalg.norm(self.twist[:3])
            + pair.reference.resolution / 20 / seconds
        )
        prior = self.speed_covariance + change**2 * np.eye(3)
        gain, axes = prior @ np.linalg.inv(prior + noise), middle[:3, :3]
        twist[:3] = self.twist[:3] + axes.T @ gain @ axes @ (twist[:3] - self.twist[:3])
        return twist, prior - gain @ prior

    @property
    def middle_pose(self) -> Floats:
        if self.twist is None or not self.moment.middle:
            return self.pose
        return self.pose @ twists.travelled(self.twist, self.moment.middle)
