"""Which runs to make from a guess: local ICP, retries, and global search."""

from icp_registration.arrays import Floats
from icp_registration.registration import thresholds
from icp_registration.registration.attempt import Attempt, attempt
from icp_registration.registration.choosing import choose, distinct, is_expected
from icp_registration.registration.guess import Guess
from icp_registration.registration.judging.rivals import has_oblique_facets
from icp_registration.registration.judging.verdict import SURE_FLAT_SUPPORT, SURE_SUPPORT
from icp_registration.registration.pair import Pair
from icp_registration.registration.search.hypotheses import hypotheses

_WIDER_MAP = 1.75
"""A `Pair.breadth`."""
_CONVINCING_SUPPORT = 2.5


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
    if is_expected(pair, guess, sure[0]):
        return False
    return not any(map(is_convincing, sure)) or has_oblique_facets(pair)


def is_sure(tried: Attempt) -> bool:
    return not tried.objection and tried.verdict.support >= sure_support(tried.evidence.pair)


def sure_support(pair: Pair) -> float:
    return SURE_FLAT_SUPPORT if pair.flat else SURE_SUPPORT


def is_convincing(tried: Attempt) -> bool:
    """Sure, even for a pose that nothing expected: in a larger map, wrong places get that far."""
    return is_sure(tried) and (
        tried.evidence.pair.breadth < _WIDER_MAP or tried.verdict.support >= _CONVINCING_SUPPORT
    )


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
        if any(map(is_convincing, attempts)):
            break
    return attempts
