"""Telling a scan that is out of order from a clock that has jumped."""

from enum import Enum, auto

from icp_registration.tracking.headers import CLOCK_JUMP, SECOND

_LATE_SCANS_UNTIL_JUMP = 3


class Step(Enum):
    ONWARD = auto()
    JUMPED_BACK = auto()
    RESUMED = auto()
    """What looked like a jump was one stray scan, and time goes on from before it."""


class Timeline:
    def __init__(self) -> None:
        self._newest: int | None = None
        self._before_jump: int | None = None
        self._late = 0

    def advance(self, stamp: int) -> Step:
        """Raises ValueError for a scan that a later one has overtaken."""
        newest, before_jump = self._newest, self._before_jump
        if newest is None or stamp >= newest:
            self._newest, self._before_jump, self._late = stamp, None, 0
            resumed = before_jump is not None and stamp > before_jump
            return Step.RESUMED if resumed else Step.ONWARD
        self._late += 1
        if newest - stamp <= CLOCK_JUMP and self._late < _LATE_SCANS_UNTIL_JUMP:
            raise ValueError(
                f"it is out of order, {(newest - stamp) / SECOND:.3f} s older than the last"
            )
        self._newest, self._late = stamp, 0
        self._before_jump = newest if newest - stamp > CLOCK_JUMP else None
        return Step.JUMPED_BACK
