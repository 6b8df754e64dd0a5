"""From a guess to the one pose to believe: local ICP, retries, global search, and rivals."""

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
from icp_registration.registration.judging.rivals import (
    has_oblique_facets,
    lookalikes,
    nearly_as_fitting,
)
from icp_registration.registration.judging.verdict import SURE_FLAT_SUPPORT, SURE_SUPPORT
from icp_registration.registration.loop import run_icp
from icp_registration.registration.pair import Pair
from icp_registration.registration.search.hypotheses import hypotheses


def best_attempt(pair: Pair, guess: Guess) -> Attempt:
    mode = pair.options.global_search
    attempts = local_attempts(pair, guess)
    if mode == "always" or (mode == "auto" and in_doubt(pair, guess, attempts)):
        attempts += search_attempts(pair, guess, attempts)
    return choose(pair, guess, attempts, may_jump=mode != "never")


def in_doubt(pair: Pair, guess: Guess, attempts: list[Attempt]) -> bool:
    """Whether a better pose may lie where neither local ICP nor the list of lookalikes reaches."""
    sure = [tried for tried in attempts if is_sure(tried)]
    if not sure or (pair.flat and not guess.given):
        return True
    return not _expected(pair, guess, sure[0]) and has_oblique_facets(pair)


def _expected(pair: Pair, guess: Guess, tried: Attempt) -> bool:
    return guess.given and pair.gap(tried.pose, pair.local(guess.transform)) < guess.reach(pair)


def is_sure(tried: Attempt) -> bool:
    needed = SURE_FLAT_SUPPORT if tried.evidence.pair.flat else SURE_SUPPORT
    return not tried.objection and tried.verdict.support >= needed


def local_attempts(pair: Pair, guess: Guess) -> list[Attempt]:
    options, start = pair.options, pair.local(guess.transform)
    widest, narrow = thresholds.widest(pair), 2 * thresholds.floor_of(pair)
    derived = options.max_distance is None and options.threshold == "adaptive"
    widths = [widest]
    if derived and guess.covariance is not None:
        widths = [min(max(guess.reach(pair), narrow), 3 * widest)]
    elif derived and options.method == "auto":
        # With little overlap a wide threshold drags a good guess away; a far guess needs a wider.
        widths += [narrow, 3 * widest]
    attempts: list[Attempt] = []
    for width in widths:
        attempts.append(attempt(pair, start, width, guess))
        last = attempts[-1]
        partial = last.evidence.count < 0.6 * len(pair.source)
        dragged = len(attempts) == 1 and partial and pair.gap(last.pose, start) > narrow
        if (any(map(is_sure, attempts)) and not dragged) or pair.out_of_time:
            break
    return attempts


def search_attempts(
    pair: Pair, guess: Guess, known: list[Attempt], around: tuple[Floats, float] | None = None
) -> list[Attempt]:
    """`around` is a place in local coordinates, and how far from it the source's middle may be."""
    attempts: list[Attempt] = []
    width = 2 * thresholds.floor_of(pair)
    for poses in hypotheses(pair, pair.local(guess.transform), around):
        for pose in poses:
            if not pair.out_of_time and all(distinct(pair, pose, a.pose) for a in known + attempts):
                attempts.append(attempt(pair, pose, width, guess, searched=True))
        if any(map(is_sure, attempts)):
            break
    return attempts


def choose(pair: Pair, guess: Guess, attempts: list[Attempt], may_jump: bool) -> Attempt:
    """The attempt that beats all rivals. If there is none, the best, with an objection.

    Without `may_jump`, a pose that local ICP did not reach can only count against the result.
    """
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
    starts = lookalikes(pair, best.pose, pair.local(guess.transform), reach)
    if not _expected(pair, guess, best):
        starts += nearly_as_fitting(pair, np.array([best.pose, *repeats(best.evidence)]))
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


def distinct(pair: Pair, first: Floats, second: Floats) -> bool:
    return pair.gap(first, second) > thresholds.floor_of(pair)


def _apart(pair: Pair, first: Attempt, second: Attempt) -> str:
    motion = se3.motion_between(se3.rigid(first.pose), se3.rigid(second.pose))
    gap, turn = pair.gap(first.pose, second.pose), math.degrees(math.hypot(*motion[3:]))
    return f"turned by {turn:.0f}° and with the points {gap:.3g} away"
