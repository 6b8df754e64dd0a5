"""One step along a track: from the prediction, then from the places around it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.registration import strategy, thresholds
from icp_registration.registration.attempt import UNMATCHED_STRUCTURE, Attempt, attempt
from icp_registration.registration.guess import Guess
from icp_registration.registration.judging.verdict import SURE_SUPPORT
from icp_registration.registration.pair import Pair, Unusable
from icp_registration.registration.register import report
from icp_registration.registration.result import Result
from icp_registration.tracking import recovery
from icp_registration.tracking.straightening import straighten
from icp_registration.tracking.sweep import Sweep
from icp_registration.tracking.track import Moment, Track

Prepare = Callable[[Cloud], Pair | Unusable]

_USUAL_DROP = 0.3
"""Support this far below the track's own is reason to look around."""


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
        track = Track(result.transform, result.covariance, moment, support, moment.twist)
        return Fix(pair, tried, guess, result, track if result.accepted else None)

    @property
    def registered(self) -> Floats:
        """The transform that lays `pair`'s source on the reference."""
        return self.pair.transform(self.tried.pose, self.guess.transform)


def is_usual(track: Track, fix: Fix) -> bool:
    return _fits_as_usual(track, fix.tried)


def _fits_as_usual(track: Track, tried: Attempt) -> bool:
    verdict = tried.verdict
    return (
        not tried.objection
        and verdict.support > track.support - _USUAL_DROP
        and verdict.unmatched_structure <= UNMATCHED_STRUCTURE
    )


def follow(
    track: Track,
    pair: Pair,
    sweep: Sweep,
    moment: Moment,
    failures: int,
    prepare: Prepare,
) -> Fix:
    guess = track.guess(pair, moment, failures)
    attempts = strategy.local_attempts(pair, guess)
    # A pose that is far from its prediction may have slid into the next shelf.
    expected = pair.gap(attempts[0].pose, pair.local(guess.transform)) < 2 * thresholds.floor_of(
        pair
    )
    if attempts[0].verdict.support >= SURE_SUPPORT and _fits_as_usual(track, attempts[0]):
        tried = attempts[0] if expected else strategy.choose(pair, guess, attempts, may_jump=True)
    else:
        # The robot may have stopped dead, reversed, or turned.
        backwards = track.pose @ se3.inverse(guess.transform) @ track.pose
        attempts += recovery.nearby_attempts(
            pair, guess, [guess.transform, track.pose, backwards], attempts
        )
        tried = strategy.choose(pair, guess, attempts, may_jump=True)
        far = pair.gap(tried.pose, pair.local(guess.transform)) > guess.reach(pair)
        if far and not tried.objection and not strategy.is_sure(tried):
            tried = tried.overruled(
                "the best pose is far from the prediction and fits only loosely"
            )
    fix = _extended(track, pair, tried, guess, sweep, moment)
    if fix.track and sweep.is_bent(fix.track.twist, pair):
        again = _redone(sweep, fix.track.pose, fix.track.twist, guess, prepare)
        if again and not again[1].objection:
            fix = _extended(track, *again, guess, sweep, moment)
    if not is_usual(track, fix) and not track.has_odometry(moment):
        better = straightened(fix.pair, fix.tried, guess, sweep, prepare)
        if better:
            return _extended(
                track, *better, guess, sweep, dataclasses.replace(moment, twist=sweep.twist)
            )
    return fix


def straightened(
    pair: Pair, tried: Attempt, guess: Guess, sweep: Sweep, prepare: Prepare
) -> tuple[Pair, Attempt] | None:
    """Deskew by the twist that the sweep itself shows, if that makes it fit clearly better."""
    if sweep.times is None or not tried.verdict.support or tried.verdict.directions.names:
        return None
    pose, twist = straighten(sweep, pair, pair.transform(tried.pose, guess.transform))
    if not sweep.is_bent(twist, pair):
        return None
    before = sweep.cloud, sweep.twist
    again = _redone(sweep, pose, twist, guess, prepare)
    needed = tried.verdict.support + _USUAL_DROP
    if again and strategy.is_sure(again[1]) and again[1].verdict.support > needed:
        return again[0], dataclasses.replace(again[1], searched=tried.searched)
    sweep.cloud, sweep.twist = before
    return None


def _redone(
    sweep: Sweep, pose: Floats, twist: Floats | None, guess: Guess, prepare: Prepare
) -> tuple[Pair, Attempt] | None:
    sweep.deskew(twist)
    pair = prepare(sweep.cloud)
    if isinstance(pair, Unusable):
        return None
    tried = attempt(pair, pair.local(pose), thresholds.floor_of(pair), guess)
    return pair, strategy.choose(pair, guess, [tried], may_jump=False)


def _extended(
    track: Track, pair: Pair, tried: Attempt, guess: Guess, sweep: Sweep, moment: Moment
) -> Fix:
    result = report(pair, tried, guess)
    if not result.accepted:
        return Fix(pair, tried, guess, result, None)
    extended = track.extended(pair, result, tried.verdict.support, moment, sweep.twist)
    return Fix(
        pair, tried, guess, dataclasses.replace(result, transform=extended.pose.copy()), extended
    )
