"""Where to look when the prediction alone does not lead to a sure pose."""

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.registration import choosing, strategy, thresholds
from icp_registration.registration.attempt import Attempt, attempt
from icp_registration.registration.guess import Guess
from icp_registration.registration.judging.comparing import lead
from icp_registration.registration.pair import Pair
from icp_registration.registration.probing import fit_shares
from icp_registration.registration.search.hypotheses import refined

_HEADINGS = np.radians([0, 20, -20, 40, -40, 60, -60, 85, -85])
_MOST_HEIGHTS = 3


def nearby_attempts(
    pair: Pair, guess: Guess, places: list[Floats], known: list[Attempt]
) -> list[Attempt]:
    """From each of some sensor poses, and from the first turned about the reference's z."""
    starts = [se3.moved_by(places[0], np.array([0, 0, 0, 0, 0, yaw])) for yaw in _HEADINGS]
    width = max(thresholds.widest(pair), 2 * thresholds.floor_of(pair))
    poses = refined(pair, [pair.local(start) for start in starts + places[1:]], width)
    return [
        attempt(pair, pose, 2 * thresholds.floor_of(pair), guess)
        for pose in poses
        if all(choosing.distinct(pair, pose, tried.pose) or tried.objection for tried in known)
    ]


def from_click(pair: Pair, click: Guess) -> tuple[Attempt, Guess]:
    """For a rough pose whose height means little. Of storeys that fit alike, the nearest wins."""
    best: tuple[Attempt, Guess] | None = None
    for rise in _likely_rises(pair, click):
        guess = Guess(
            se3.from_parts(np.eye(3), (0, 0, rise)) @ click.transform, True, click.covariance
        )
        attempts = strategy.local_attempts(pair, guess)
        attempts += nearby_attempts(pair, guess, [guess.transform], attempts)
        chosen = choosing.choose(pair, guess, attempts, may_jump=True)
        if chosen.objection and not chosen.verdict.objection and guess.covariance is not None:
            # Nothing within three deviations fits better, and a click is there to break ties.
            guess = Guess(guess.transform, True, guess.covariance / 9)
            chosen = choosing.choose(pair, guess, attempts, may_jump=True)
        if best is None or (
            not chosen.objection
            and (best[0].objection or lead(best[0].verdict, chosen.verdict) < 0)
        ):
            best = chosen, guess
    assert best is not None
    return best


def _likely_rises(pair: Pair, click: Guess) -> list[float]:
    """Changes of height at which the scan fits the map, smallest first."""
    start, reach = pair.local(click.transform), thresholds.floor_of(pair)
    points = pair.reference.points
    offsets = points[:, :2] - start[:2, 3].astype(np.float32)
    heights = points[np.einsum("ij,ij->i", offsets, offsets) < pair.source.radius**2, 2]
    if pair.flat or not len(heights):
        return [0.0]
    levels = np.unique(np.round(heights / reach))[:500] * reach
    levels = np.unique(levels[:, None] + np.arange(-4, 5) * reach)
    poses = np.tile(start, (len(levels), 1, 1))
    poses[:, 2, 3] = levels
    fits = fit_shares(pair, poses, len(pair.sample), reach)
    peaks: list[float] = []
    for k in np.argsort(-fits, kind="stable"):
        if fits[k] < 0.7 * fits.max() or len(peaks) == _MOST_HEIGHTS:
            break
        rise = float(levels[k] - start[2, 3])
        if all(abs(rise - other) > 4 * reach for other in peaks):
            peaks.append(rise)
    return sorted(peaks, key=abs)


def search(pair: Pair, guess: Guess, local: Attempt) -> tuple[Attempt, Attempt]:
    """Global search, near the guess first: the choice, and the attempt with the most support.

    The choice is `local` if nothing beats or rivals it.
    """
    attempts = [local]
    near = pair.local(guess.transform)[:3, 3], max(guess.reach(pair), pair.source.radius)
    # Looking near first pays only where that is a small part of the reference.
    if near[1] + 2 * pair.source.radius < pair.reference.radius:
        attempts += strategy.search_attempts(pair, guess, attempts, near)
    if not any(map(strategy.is_convincing, attempts[1:])):
        attempts += strategy.search_attempts(pair, guess, attempts)
    likeliest = max(attempts, key=lambda tried: tried.verdict.support)
    return choosing.choose(pair, guess, attempts, may_jump=True), likeliest


def beats(found: Attempt, local: Attempt) -> bool:
    """Whether a pose found elsewhere is better than the one at the prediction."""
    if local.objection:
        return True
    return choosing.distinct(found.evidence.pair, found.pose, local.pose) and (
        lead(local.verdict, found.verdict) < 0
    )
