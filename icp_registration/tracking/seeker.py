"""Global search over several scans: when to search again, and when to believe what it found."""

import dataclasses

from icp_registration.registration import choosing, strategy
from icp_registration.tracking import recovery
from icp_registration.tracking.following import (
    Fix,
    Scan,
    first_fix,
    follow,
    straight_fix,
    straightened,
)
from icp_registration.tracking.track import Track

_AGREEING_SCANS = 3
_LONGEST_BACK_OFF = 4
"""Scans between two global searches."""


class Seeker:
    """It lasts as long as the doubt does. A scan that settles the matter calls for a new one."""

    def __init__(self) -> None:
        self._candidate: Track | None = None
        self._searches = self._pause = 0
        self._objection = ""
        """What the last search had against the local pose. It stands until the next one."""

    @property
    def has_candidate(self) -> bool:
        return self._candidate is not None

    def settle(self, local: Fix, scan: Scan, established: bool) -> Fix:
        """What to report for a scan whose pose near the prediction is missing or poor."""
        before = scan.sweep.state
        if (found := self._confirmation(local, scan)) is None:
            scan.sweep.state = before
            found = self._search(local, scan, established)
        self._candidate = None
        if found is None:
            scan.sweep.state = before
            return local.overruled(self._objection) if local.track and self._objection else local
        if found.track is None:
            return found
        # One 2D scan fits many places, and an established track has earned some trust.
        at_once = not established and not local.pair.flat and strategy.is_convincing(found.tried)
        if at_once or found.track.length >= _AGREEING_SCANS:
            result = dataclasses.replace(found.result, used_global_search=True)
            return dataclasses.replace(found, result=result)
        self._candidate = found.track
        return found.overruled(
            f"global search found a pose, which {found.track.length} of {_AGREEING_SCANS} scans"
            " have confirmed"
        )

    def _confirmation(self, local: Fix, scan: Scan) -> Fix | None:
        if self._candidate is None:
            return None
        found = follow(self._candidate, local.pair, scan, 0)
        wins = found.track and recovery.beats(found.tried, local.attempt_on(found.pair))
        return found if wins else None

    def _search(self, local: Fix, scan: Scan, established: bool) -> Fix | None:
        self._pause -= 1
        if self._pause > 0:
            return None
        self._searches += 1
        self._pause = min(self._searches, _LONGEST_BACK_OFF)
        pair, guess, start_track = local.pair, local.guess, first_fix
        tried, likeliest = recovery.search(pair, guess, local.tried)
        # A bent sweep fits nowhere well, and perhaps not best where it belongs. But any place
        # that looks alike shows its twist.
        may_be_bent = likeliest.searched and scan.moment.twist is None
        if may_be_bent and (better := straightened(pair, likeliest, guess, scan)):
            pair, start_track = better[0], straight_fix
            tried, _ = recovery.search(pair, guess, better[1])
        elsewhere = choosing.distinct(pair, tried.pose, pair.local(local.registered))
        # A rival that merely ties counts against a first pose, but not against a whole track.
        self._objection = tried.objection if elsewhere or not established else ""
        if tried is local.tried or not (elsewhere or local.tried.objection):
            return None
        return start_track(pair, tried, guess, scan)
