"""One step along a track: from the prediction, then from the places around it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.registration import choosing, strategy, thresholds
from icp_registration.registration.attempt import Attempt, attempt
from icp_registration.registration.guess import Guess, even_covariance
from icp_registration.registration.judging.verdict import SURE_SUPPORT
from icp_registration.registration.judging.weak import UNMATCHED_STRUCTURE
from icp_registration.registration.pair import Pair, Unusable
from icp_registration.registration.register import report
from icp_registration.registration.result import Result
from icp_registration.tracking import recovery
from icp_registration.tracking.straightening import straighten
from icp_registration.tracking.sweep import Sweep
from icp_registration.tracking.track import Moment, Track

_USUAL_DROP = 0.3
"""Support this far below the track's own is reason to look around."""
_FITNESS_DROP = 0.03
_LEAST_BEND = 1 / 60
"""In resolutions: about how well a solved twist straightens a sweep."""


@dataclass(frozen=True, eq=False)
class Scan:
    """One scan on its way through the tracker."""

    sweep: Sweep
    moment: Moment
    prepare: Callable[[Cloud], Pair | Unusable]


@dataclass(frozen=True, eq=False)
class Fix:
    """The outcome of one scan for one track."""

    pair: Pair
    tried: Attempt
    guess: Guess
    result: Result
    track: Track | None
    """The track with this scan added, if it was accepted."""

    @staticmethod
    def first(
        pair: Pair, tried: Attempt, guess: Guess, moment: Moment, exact: bool = False
    ) -> "Fix":
        result, support = report(pair, tried, guess), tried.verdict.support
        if exact and result.accepted:  # A scan fits itself better than the next ones will.
            result, support = dataclasses.replace(result, transform=guess.transform.copy()), 0.0
        track = Track(
            result.transform, result.covariance, moment, support, result.fitness, moment.twist
        )
        return Fix(pair, tried, guess, result, track if result.accepted else None)

    def attempt_on(self, pair: Pair) -> Attempt:
        """Its attempt for another deskewing of the sweep, as only one pair's attempts compare."""
        if pair is self.pair or self.tried.objection:
            return self.tried
        return attempt(pair, pair.local(self.registered), thresholds.floor_of(pair), self.guess)

    def overruled(self, objection: str) -> "Fix":
        tried = self.tried.overruled(objection)
        return Fix(self.pair, tried, self.guess, report(self.pair, tried, self.guess), None)

    def widened(self, covariance: Floats) -> "Fix":
        """The track goes by the sweep's middle, so only the result is less certain."""
        result = dataclasses.replace(self.result, covariance=self.result.covariance + covariance)
        return dataclasses.replace(self, result=result)

    @property
    def registered(self) -> Floats:
        """The transform that lays `pair`'s source on the reference."""
        return self.pair.transform(self.tried.pose, self.guess.transform)


def is_usual(track: Track, fix: Fix) -> bool:
    return _fits_as_usual(track, fix.tried)


def is_doubtful(track: Track, fix: Fix, failures: int) -> bool:
    """Whether the sensor may be somewhere else altogether.

    The other end of a symmetric hall fits almost as well as the right one. So after a jolt or a
    failure, even a small loss of fitness is reason to search.
    """
    if not is_usual(track, fix):
        return True
    miss = fix.pair.gap(fix.tried.pose, fix.pair.local(fix.guess.transform))
    jolted = miss > 2 * (track.surprise or 0) + fix.pair.reference.resolution
    return (jolted or failures > 0) and fix.result.fitness < track.fitness - _FITNESS_DROP


def _fits_as_usual(track: Track, tried: Attempt) -> bool:
    verdict = tried.verdict
    return (
        not tried.objection
        and verdict.support > track.support - _USUAL_DROP
        and verdict.unmatched_structure <= UNMATCHED_STRUCTURE
    )


def follow(track: Track, pair: Pair, scan: Scan, failures: int) -> Fix:
    guess = track.guess(pair, scan.moment, failures)
    fix = _extended(track, pair, _best_nearby(track, pair, guess), guess, scan)
    if fix.track and scan.sweep.is_bent(fix.track.twist, pair):
        before = scan.sweep.state
        again = _redone(scan, fix.track.pose, fix.track.twist, guess)
        if again and not again[1].objection:
            fix = _extended(track, *again, guess, scan)
        else:
            scan.sweep.state = before
    if not is_usual(track, fix) and (better := straightened(fix.pair, fix.tried, guess, scan)):
        return _extended(track, *better, guess, _with_own_twist(scan))
    return fix


def first_fix(pair: Pair, tried: Attempt, guess: Guess, scan: Scan) -> Fix:
    """The start of a track, where no earlier scan tells how to deskew."""
    solved = _solved(pair, tried, guess, scan.sweep) if scan.moment.twist is None else None
    if solved is None:
        return Fix.first(pair, tried, guess, scan.moment)
    if better := _redone_if_better(scan, pair, *solved, guess, tried):
        return straight_fix(*better, guess, scan)
    # A bend too slight to spoil the fit cannot be told from the errors of a sensor at rest. But
    # if it is real, the pose is that of the sweep's middle.
    fix = Fix.first(pair, tried, guess, scan.moment)
    doubt = se3.motion_between(fix.result.transform, solved[0])
    return fix.widened(np.diag(np.repeat((doubt.reshape(2, 3) ** 2).sum(axis=1), 3)))


def straight_fix(pair: Pair, tried: Attempt, guess: Guess, scan: Scan) -> Fix:
    """The start of a track from a sweep that was deskewed by its own twist."""
    fix = Fix.first(pair, tried, guess, _with_own_twist(scan).moment)
    # A line that is fitted to even samples has four times the variance at its ends. Nor is the
    # twist quite constant.
    fitted = 0 if fix.result.weak_directions else 3 * fix.result.covariance
    bend = even_covariance(_LEAST_BEND * pair.reference.resolution, pair.source.radius)
    return fix.widened(fitted + bend)


def _best_nearby(track: Track, pair: Pair, guess: Guess) -> Attempt:
    attempts, predicted = strategy.local_attempts(pair, guess), pair.local(guess.transform)
    first = attempts[0]
    if first.verdict.support >= SURE_SUPPORT and _fits_as_usual(track, first):
        # A pose that is far from its prediction may have slid into the next shelf.
        if pair.gap(first.pose, predicted) < 2 * thresholds.floor_of(pair):
            return first
        return choosing.choose(pair, guess, attempts, may_jump=True)
    # The robot may have stopped dead, reversed, or turned.
    backwards = track.pose @ se3.inverse(guess.transform) @ track.pose
    places = [guess.transform, track.pose, backwards]
    attempts += recovery.nearby_attempts(pair, guess, places, attempts)
    tried = choosing.choose(pair, guess, attempts, may_jump=True)
    far = pair.gap(tried.pose, predicted) > guess.reach(pair)
    loose = not strategy.is_sure(tried) or tried.verdict.support < track.support - 2 * _USUAL_DROP
    if far and loose and not tried.objection:
        return tried.overruled("the best pose is far from the prediction and fits only loosely")
    jumped = pair.gap(tried.pose, predicted) > 2 * thresholds.floor_of(pair)
    if jumped and not tried.objection and not _fits_as_usual(track, tried):
        # A jump into a worse fit may be another room, whose every corner fits alike. The track
        # vouches for nothing there, so the pose has to stand as it would without one.
        alone = Guess(pair.transform(tried.pose, guess.transform))
        if objection := choosing.choose(pair, alone, [tried], may_jump=True).objection:
            return tried.overruled(objection)
    return tried


def _with_own_twist(scan: Scan) -> Scan:
    moment = dataclasses.replace(scan.moment, twist=scan.sweep.twist)
    return dataclasses.replace(scan, moment=moment)


def straightened(
    pair: Pair, tried: Attempt, guess: Guess, scan: Scan
) -> tuple[Pair, Attempt] | None:
    """Deskew by the twist that the sweep itself shows, if that makes it fit clearly better."""
    solved = _solved(pair, tried, guess, scan.sweep)
    return solved and _redone_if_better(scan, pair, *solved, guess, tried)


def _solved(pair: Pair, tried: Attempt, guess: Guess, sweep: Sweep) -> tuple[Floats, Floats] | None:
    if sweep.times is None or not tried.verdict.support or tried.verdict.directions.names:
        return None
    return straighten(sweep, pair, pair.transform(tried.pose, guess.transform))


def _redone_if_better(
    scan: Scan, pair: Pair, pose: Floats, twist: Floats, guess: Guess, tried: Attempt
) -> tuple[Pair, Attempt] | None:
    sweep, before = scan.sweep, scan.sweep.state
    again = _redone(scan, pose, twist, guess) if sweep.is_bent(twist, pair) else None
    needed = max(tried.verdict.support + _USUAL_DROP, strategy.sure_support(pair))
    # A rival that only the straight sweep reveals must not send us back to the bent one.
    if again and not again[1].verdict.objection and again[1].verdict.support > needed:
        return again[0], dataclasses.replace(again[1], searched=tried.searched)
    sweep.state = before
    return None


def _redone(
    scan: Scan, pose: Floats, twist: Floats | None, guess: Guess
) -> tuple[Pair, Attempt] | None:
    scan.sweep.deskew(twist)
    pair = scan.prepare(scan.sweep.cloud)
    if isinstance(pair, Unusable):
        return None
    tried = attempt(pair, pair.local(pose), thresholds.floor_of(pair), guess)
    return pair, choosing.choose(pair, guess, [tried], may_jump=False)


def _extended(track: Track, pair: Pair, tried: Attempt, guess: Guess, scan: Scan) -> Fix:
    result = report(pair, tried, guess)
    if not result.accepted:
        return Fix(pair, tried, guess, result, None)
    extended = track.extended(pair, result, tried.verdict.support, scan.moment, scan.sweep.twist)
    return Fix(
        pair, tried, guess, dataclasses.replace(result, transform=extended.pose.copy()), extended
    )
