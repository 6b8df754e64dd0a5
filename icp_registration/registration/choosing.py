"""The one pose to believe among several attempts and their rivals."""

import dataclasses
import math

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.registration import thresholds
from icp_registration.registration.attempt import Attempt, attempt
from icp_registration.registration.guess import Guess
from icp_registration.registration.judging.comparing import (
    cleaner,
    explains_other_surfaces,
    lead,
    outclasses,
)
from icp_registration.registration.judging.evidence import examine
from icp_registration.registration.judging.repeats import repeats
from icp_registration.registration.judging.rivals import lookalikes, nearly_as_fitting
from icp_registration.registration.loop import run_icp
from icp_registration.registration.pair import Pair

_LARGE_MAP = 3.0
"""A `Pair.breadth`."""
_ENOUGH_IN_A_LARGE_MAP = 2.1


def choose(pair: Pair, guess: Guess, attempts: list[Attempt], may_jump: bool) -> Attempt:
    """The attempt that beats all rivals. If there is none, the best, with an objection.

    Without `may_jump`, a pose that local ICP did not reach can only count against the result.
    """
    best = _winner(pair, guess, attempts, may_jump)
    if best.objection or (guess.given and not best.searched):
        return best
    # Of a great many places some fit loosely, and the search may have missed the right one.
    if pair.breadth > _LARGE_MAP and best.verdict.support < _ENOUGH_IN_A_LARGE_MAP:
        return best.overruled("too little fits for one place of many in so large a reference")
    return best


def _winner(pair: Pair, guess: Guess, attempts: list[Attempt], may_jump: bool) -> Attempt:
    fitting = [tried for tried in attempts if not tried.objection]
    if not fitting:
        return max(attempts, key=lambda tried: (not tried.searched, tried.evidence.count))
    local = _strongest(pair, fitting)
    fitting += _rival_attempts(pair, guess, local, fitting)
    best = _strongest(pair, [local, *fitting])
    if best is not local and not may_jump:
        return local.overruled(f"a pose {_apart(pair, local, best)} fits better")

    # A pose that is not accepted, as in a corridor or for a near miss of one check, may still be
    # where the scan was taken. A tie with it counts, unless the guess speaks for the best.
    needed = int(best.searched or not guess.given)
    fitting += [
        other
        for other in attempts
        if other.objection
        and (not other.verdict.objection or other.verdict.support > best.verdict.support - 0.3)
        and lead(best.verdict, other.verdict) < needed
    ]
    tied = [
        other
        for other in fitting
        if _are_rivals(pair, best, other) and lead(best.verdict, other.verdict) <= 0
    ]
    if not tied:
        return best
    chosen = _favoured_by_guess(pair, guess, [best, *tied])
    if chosen is not None and not chosen.objection and (may_jump or not chosen.searched):
        return chosen
    # Of equals, the pose that local ICP reached is the likeliest to be of use.
    first, *others = sorted([best, *tied], key=lambda tried: tried.searched)
    other = max(others, key=lambda tried: _are_rivals(pair, first, tried))
    return first.overruled(
        f"ambiguous: another pose, {_apart(pair, first, other)}, fits equally well"
    )


def _are_rivals(pair: Pair, first: Attempt, second: Attempt) -> bool:
    return pair.gap(first.pose, second.pose) > 2 * thresholds.floor_of(pair)


def _favoured_by_guess(pair: Pair, guess: Guess, tied: list[Attempt]) -> Attempt | None:
    start, reach = pair.local(guess.transform), guess.reach(pair)
    likely = [tried for tried in tied if pair.gap(tried.pose, start) <= reach]
    # Local ICP may have come further than the guess seemed to allow.
    likely = likely or [tried for tried in tied if not tried.searched]
    if not likely:
        return None
    likely.sort(key=lambda tried: pair.gap(tried.pose, start))
    others = [other for other in tied if _are_rivals(pair, likely[0], other)]
    if any(other in likely and not cleaner(likely[0].evidence, other.evidence) for other in others):
        return None
    if any(lead(likely[0].verdict, other.verdict) < 0 for other in others):
        return None
    if guess.covariance is None and not all(_harmless(likely[0], other) for other in others):
        return None
    return likely[0]


def _harmless(chosen: Attempt, other: Attempt) -> bool:
    """A far twin says only that the scene is symmetric. One that fits other points casts doubt."""
    ours, theirs = chosen.verdict, other.verdict
    return not explains_other_surfaces(theirs, ours) or cleaner(chosen.evidence, other.evidence)


def _strongest(pair: Pair, attempts: list[Attempt]) -> Attempt:
    best = attempts[0]
    for other in attempts[1:]:
        if distinct(pair, other.pose, best.pose) and lead(best.verdict, other.verdict) < 0:
            best = other
    return best


def _rival_attempts(pair: Pair, guess: Guess, best: Attempt, known: list[Attempt]) -> list[Attempt]:
    # Without a covariance the guess may be anywhere, so a far pose that fits better counts too.
    reach = math.inf if guess.covariance is None or best.searched else guess.reach(pair)
    width = 2 * thresholds.floor_of(pair)
    if reach < width or best.verdict.directions.names or pair.options.estimate_scale:
        return []
    near = pair.local(guess.transform)
    starts = lookalikes(pair, best.pose, near, reach)
    if not is_expected(pair, guess, best):
        shifted = np.array([best.pose, *repeats(best.evidence)])
        starts += nearly_as_fitting(pair, shifted, near, reach)
    starts = [pose for pose in starts if all(distinct(pair, pose, tried.pose) for tried in known)]
    if starts and len(pair.source) > 2 * len(pair.sample):
        starts = _not_outclassed(pair, best.pose, starts, width / 2)
    rivals = [attempt(pair, pose, width / 2, guess, searched=True) for pose in starts]
    return [rival for rival in rivals if not rival.objection]


def _not_outclassed(pair: Pair, pose: Floats, starts: list[Floats], width: float) -> list[Floats]:
    """Most lookalikes lose so clearly to `pose` that a sample of the points shows it."""
    few = dataclasses.replace(pair, source=pair.source.sample(len(pair.sample)))
    ours, runs = examine(few, pose), [run_icp(few, start, width) for start in starts]
    return [
        start
        for start, run in zip(starts, runs, strict=True)
        if not outclasses(ours, examine(few, run.pose, run.matcher))
    ]


def is_expected(pair: Pair, guess: Guess, tried: Attempt) -> bool:
    return guess.given and pair.gap(tried.pose, pair.local(guess.transform)) < guess.reach(pair)


def distinct(pair: Pair, first: Floats, second: Floats) -> bool:
    return pair.gap(first, second) > thresholds.floor_of(pair)


def _apart(pair: Pair, first: Attempt, second: Attempt) -> str:
    motion = se3.motion_between(se3.rigid(first.pose), se3.rigid(second.pose))
    gap, turn = pair.gap(first.pose, second.pose), math.degrees(math.hypot(*motion[3:]))
    return f"turned by {turn:.0f}° and with the points {gap:.3g} away"
