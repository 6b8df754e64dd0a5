"""Which of two poses that both fit is the right one."""

import math
from enum import Enum, auto

import numpy as np

from icp_registration.registration.judging.verdict import Verdict


class Outcome(Enum):
    FIRST = auto()
    SECOND = auto()
    SAME_POINTS = auto()
    """Both explain the same points: the scene is symmetric."""
    OTHER_POINTS = auto()
    """Each explains many points that the other does not, so neither explains the cloud."""


def compare(first: Verdict, second: Verdict) -> Outcome:
    """Only the points that one pose explains and the other does not can tell them apart."""
    only_first = int(np.count_nonzero(first.explained & ~second.explained))
    only_second = int(np.count_nonzero(second.explained & ~first.explained))
    # With partial overlap a wrong pose can explain more, but then it also contradicts more.
    by_points = _clearly_more(only_first, only_second) - _clearly_more(only_second, only_first)
    lead = by_points + cleaner(first, second) - cleaner(second, first)
    if lead:
        return Outcome.FIRST if lead > 0 else Outcome.SECOND
    many = max(only_first, only_second) > 0.05 * len(first.explained)
    return Outcome.OTHER_POINTS if many else Outcome.SAME_POINTS


def cleaner(first: Verdict, second: Verdict) -> bool:
    """Whether clearly fewer of the first's points lie beside the reference without fitting it."""
    ours, theirs = first.evidence, second.evidence
    scale = min(ours.count, theirs.count)
    return _clearly_more(
        theirs.conflicts * scale / max(theirs.count, 1),
        ours.conflicts * scale / max(ours.count, 1),
        1.3,
    )


def _clearly_more(more: float, fewer: float, factor: float = 1.5) -> bool:
    return more > factor * fewer + 3 * math.sqrt(more + fewer)
