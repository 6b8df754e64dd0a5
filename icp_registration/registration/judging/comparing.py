"""Which of two poses that both fit is the right one."""

import math

import numpy as np

from icp_registration.arrays import Mask
from icp_registration.registration.judging.evidence import Evidence
from icp_registration.registration.judging.verdict import Verdict


def lead(first: Verdict, second: Verdict) -> int:
    """Positive if the first is clearly better, negative if the second is, and else zero.

    Only the points that one pose explains and the other does not can tell them apart.
    """
    # With partial overlap a wrong pose can explain more, but then it also contradicts more.
    by_points = _lead_by_points(first.explained, second.explained)
    ours, theirs = first.evidence, second.evidence
    return by_points + cleaner(ours, theirs) - cleaner(theirs, ours)


def outclasses(first: Evidence, second: Evidence) -> bool:
    """Whether the first is clearly better in one of the two ways, and no worse in the other."""
    if first.count < second.count or first.conflicts > second.conflicts:
        return False
    return _lead_by_points(first.explained, second.explained) > 0 or cleaner(first, second)


def _lead_by_points(first: Mask, second: Mask) -> int:
    only_first = int(np.count_nonzero(first & ~second))
    only_second = int(np.count_nonzero(second & ~first))
    return _clearly_more(only_first, only_second) - _clearly_more(only_second, only_first)


def cleaner(ours: Evidence, theirs: Evidence) -> bool:
    """Whether clearly fewer of our points lie beside the reference without fitting it."""
    scale = min(ours.count, theirs.count)
    return _clearly_more(
        theirs.conflicts * scale / max(theirs.count, 1),
        ours.conflicts * scale / max(ours.count, 1),
        1.3,
    )


def explains_other_surfaces(first: Verdict, second: Verdict) -> bool:
    """Whether the first explains surfaces that the second does not. Stray points do not count."""
    pair, theirs = first.evidence.pair, second.evidence
    # Noise alone makes many points miss narrowly.
    close = theirs.in_plane | (theirs.matches.distances < pair.reference.resolution)
    only = (first.explained & ~(close & theirs.near))[pair.sample]
    return bool(pair.sample_trust[only].sum() > 0.05 * pair.sample_trust.sum())


def _clearly_more(more: float, fewer: float, factor: float = 1.5) -> bool:
    return more > factor * fewer + 3 * math.sqrt(more + fewer)
