"""Registering a stream of scans, each from the pose that the earlier ones predict."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud, CloudLike, as_cloud
from icp_registration.options.registration import Options
from icp_registration.options.spec import specs
from icp_registration.options.tracking import TrackerOptions
from icp_registration.registration import choosing, strategy
from icp_registration.registration.guess import Guess, checked_guess
from icp_registration.registration.judging.verdict import MIN_INLIERS
from icp_registration.registration.matches import Matches
from icp_registration.registration.pair import Pair, Unusable, prepare
from icp_registration.registration.reference import Reference
from icp_registration.registration.register import refusal
from icp_registration.registration.result import Result
from icp_registration.tracking import flat, recovery
from icp_registration.tracking.following import Fix, Scan, first_fix, follow, is_doubtful, is_usual
from icp_registration.tracking.local_map import LocalMap
from icp_registration.tracking.seeker import Seeker
from icp_registration.tracking.sweep import Sweep
from icp_registration.tracking.track import Moment, Track

TwistDuring = Callable[[float, float], ArrayLike | None]

_FAILURES_UNTIL_LOST = 3


class State(str, Enum):
    WAITING = "waiting"
    """No scan yet."""
    SEARCHING = "searching"
    """No pose yet."""
    TRACKING = "tracking"
    DEGRADED = "degraded"
    """Some or all directions follow the prediction."""
    LOST = "lost"


class Tracker:
    """Follows a sensor in a reference. Without one, it does odometry against its own local map."""

    def __init__(
        self,
        reference: CloudLike | Reference | None = None,
        initial: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        self._changes = options
        self.options = TrackerOptions().updated(**options)
        self.reference: Reference | None = None
        self.sweep: Sweep | None = None
        """The last scan: `sweep.cloud` is deskewed, and `sweep.note` says how."""
        self.matches: Matches | None = None
        """Of the last scan, if it was accepted."""
        if reference is not None:
            self.set_reference(reference)
        self.reset(initial)

    def reset(
        self,
        initial: ArrayLike | None = None,
        covariance: ArrayLike | None = None,
        clicked: bool = False,
    ) -> None:
        """Forget the track, and start from this pose of the sensor or else from a global search.

        With `clicked`, as for a pose from RViz, the height comes from the reference.
        """
        self.suggest(initial, covariance, clicked)
        self._track: Track | None = None
        self._tracked_in: Reference | None = None
        self._seeker = Seeker()
        self._map: LocalMap | None = None
        self._founder: Sweep | None = None
        self._failures = 0
        self.state, self.reason = State.WAITING, "no scan has arrived"

    def suggest(
        self,
        initial: ArrayLike | None,
        covariance: ArrayLike | None = None,
        clicked: bool = False,
        trusted: bool = True,
    ) -> None:
        """Replace the first guess, and go on with any search that is under way.

        One that is not `trusted` is tried first, but does not decide between poses that fit alike.
        """
        guess = checked_guess(initial, covariance)
        self._first_guess = guess if trusted else Guess(guess.transform, given=False)
        self._clicked = clicked and guess.given

    def set_reference(self, reference: CloudLike | Reference) -> None:
        """The track goes on, so the new reference must be in the frame of the old."""
        if not isinstance(reference, Reference):
            own = {name: value for name, value in self._changes.items() if name in specs(Options)}
            reference = Reference(reference, **own)
        self.options = TrackerOptions().updated(**reference.options.changes() | self._changes)
        self.reference, self._map = reference, None

    def configure(self, **options: Any) -> None:
        self.options = self.options.updated(**options)
        self._changes = self._changes | options

    @property
    def pose(self) -> Floats | None:
        """The last accepted pose of the sensor."""
        return None if self._track is None else self._track.pose

    @property
    def twist(self) -> Floats | None:
        """The sensor's linear and angular velocity in its own axes, once it is known."""
        return None if self._track is None else self._track.twist

    def update(
        self,
        scan: CloudLike,
        stamp: float,
        odometry: ArrayLike | None = None,
        twist: ArrayLike | TwistDuring | None = None,
    ) -> Result:
        """Register a scan. `stamp` is in seconds, and the result is the sensor's pose at that time.

        `odometry` is the sensor's pose then in any smooth frame, and `twist` its velocity during
        the sweep, or a function of the sweep's start and end, in seconds after the stamp, that
        gives it. Without them, the sensor is taken to keep its velocity.
        """
        if not isinstance(stamp, numbers.Real) or not math.isfinite(stamp):
            raise ValueError(f"stamp must be a finite number of seconds, not {stamp!r}")
        cloud = as_cloud(scan)
        sweep = Sweep(cloud, float(stamp), self.options, self._is_2d(cloud))
        if callable(twist):
            twist = None if sweep.times is None else twist(*sweep.times.ends)
        known_twist = None if twist is None else np.array(twist, np.float64)
        if known_twist is not None and (
            known_twist.shape != (6,) or not np.isfinite(known_twist).all()
        ):
            raise ValueError(f"twist must be six finite numbers, not {twist!r}")
        wheels = None if odometry is None else se3.checked(odometry, "odometry")
        if sweep.is_2d:  # Odometry from an IMU would tilt the scan out of its plane.
            wheels = None if wheels is None else flat.levelled(wheels)
            known_twist = None if known_twist is None else known_twist * flat.IN_PLANE
        self.sweep, self.matches = sweep, None
        moment = Moment(float(stamp), sweep.middle, wheels, known_twist)
        if self._track is not None and stamp < self._track.moment.stamp:
            # The clock went back. The last pose is still the best guess, but not the motion.
            self._track = dataclasses.replace(
                self._track, moment=Moment(stamp), twist=None, surprise=None
            )
            self._seeker = Seeker()

        sweep.deskew(self._track.twist_at(moment) if self._track else known_twist)
        pair = self._prepare(sweep.cloud)
        if isinstance(pair, Unusable):
            start = Guess(self._track.predicted(moment)) if self._track else self._first_guess
            return self._failed(refusal(pair, start))
        current = Scan(sweep, moment, self._prepare)
        fix = self._follow(pair, current) if self._track else self._start(pair, current)
        if fix.track:
            return self._accepted(fix)
        return self._odometry_failed(fix, moment) if self._map else self._failed(fix.result)

    def _is_2d(self, scan: Cloud) -> bool:
        reference = self.reference
        return flat.is_flat(scan.points) and (
            reference is None or not reference.count or reference.surface(self.options).flat
        )

    def _follow(self, pair: Pair, scan: Scan) -> Fix:
        assert self._track is not None
        fix = follow(self._track, pair, scan, self._failures)
        if self._straighten_map(fix):
            scan.sweep.deskew(self._track.twist)
            again = self._prepare(scan.sweep.cloud)
            assert isinstance(again, Pair)
            fix = follow(self._track, again, scan, self._failures)
        doubt = self._seeker.has_candidate or is_doubtful(self._track, fix, self._failures)
        if doubt and self.reference is not None and self._may_search:
            # A track that fails in a new reference has earned no trust there.
            established = fix.track is not None or self._tracked_in is self.reference
            return self._seeker.settle(fix, scan, established)
        return fix

    def _straighten_map(self, fix: Fix) -> bool:
        """A map's first sweep can be deskewed only once the second has shown the motion."""
        first, track = self._founder, self._track
        if first is None or track is None or self._map is None or fix.track is None:
            return False
        self._founder = None
        if not first.is_bent(fix.track.twist, fix.pair):
            return False
        first.deskew(fix.track.twist)
        self._map = LocalMap(first.cloud, track.pose, self.options)
        self._track = dataclasses.replace(track, twist=fix.track.twist)
        return True

    def _prepare(self, cloud: Cloud) -> Pair | Unusable:
        if self.reference is not None:
            return prepare(cloud, self.reference, self.options, may_reindex=self._track is None)
        if self._map is None:
            alone = prepare(cloud, Reference.lazy(cloud, self.options), self.options, False)
            if isinstance(alone, Unusable) or len(alone.source) < MIN_INLIERS:
                return Unusable(
                    "the scan has too few valid points to start a map", alone.no_returns
                )
            self._map = LocalMap(cloud, self._first_guess.transform, self.options)
        return prepare(cloud, self._map.reference, self.options, may_reindex=False)

    def _start(self, pair: Pair, scan: Scan) -> Fix:
        guess = self._first_guess
        if self.reference is None:
            # The first scan is the map, and so exactly where it is said to be.
            guess = Guess(guess.transform, True, np.zeros((6, 6)))
            tried = strategy.local_attempts(pair, guess)[0]
            fix = Fix.first(pair, tried, guess, scan.moment, exact=True)
            self._map, self._founder = (self._map, scan.sweep) if fix.track else (None, None)
            return fix
        if self._clicked:
            tried, guess = recovery.from_click(pair, guess)
        else:
            attempts = strategy.local_attempts(pair, guess)
            tried = choosing.choose(pair, guess, attempts, self._may_search)
        fix = first_fix(pair, tried, guess, scan)
        sure = not strategy.in_doubt(pair, guess, [fix.tried])
        if not self._may_search or (sure and self.options.global_search != "always"):
            return fix
        return self._seeker.settle(fix, scan, established=False)

    @property
    def _may_search(self) -> bool:
        return self.options.global_search != "never"

    def _accepted(self, fix: Fix) -> Result:
        if self._failures or self._track is None or is_usual(self._track, fix):
            self._seeker = Seeker()
        self._track, self._tracked_in, self._failures = fix.track, self.reference, 0
        result, evidence = fix.result, fix.tried.evidence
        self.state, self.reason, self.matches = State.TRACKING, "", evidence.matches
        if result.weak_directions:
            names = " and ".join(result.weak_directions)
            self.state, self.reason = State.DEGRADED, f"the geometry does not constrain {names}"
        if self._map is not None and self.sweep is not None:
            explained = evidence.count / len(evidence.explained)
            self._map.offer(self.sweep.cloud, fix.pair, fix.registered, explained)
        return result

    def _failed(self, result: Result) -> Result:
        self._failures += 1
        self.state = State.DEGRADED if self._failures < _FAILURES_UNTIL_LOST else State.LOST
        if self._track is None:
            self.state = State.SEARCHING
        self.reason = result.reason
        return result

    def _odometry_failed(self, fix: Fix, moment: Moment) -> Result:
        result = fix.result
        if self._failures + 1 >= _FAILURES_UNTIL_LOST and len(fix.pair.source) >= MIN_INLIERS:
            # No search may be made, so the only way on is a new map, where the prediction says.
            assert self._track is not None and self.sweep is not None
            pose = fix.guess.transform
            self._map = LocalMap(self.sweep.cloud, pose, self.options)
            self._track = dataclasses.replace(self._track, pose=pose, moment=moment, surprise=None)
            reason = f"{result.reason}; a new local map starts here, at the predicted pose"
            result = dataclasses.replace(result, reason=reason)
        return self._failed(result)
