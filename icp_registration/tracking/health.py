"""How the pipeline is doing and why, as the plain data of a diagnostic status."""

import math
import threading
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, get_args

from icp_registration.tracking.headers import SECOND
from icp_registration.tracking.outcome import Outcome
from icp_registration.tracking.tracker import State

SILENCE_SECONDS = 3.0
"""With no scan for this long, the last verdict no longer describes the present."""

Event = Literal["received", "processed", "accepted", "dropped", "refused", "references"]
_RESULT_KEYS = (
    "fitness",
    "rmse",
    "iterations",
    "inliers",
    "points",
    "no_returns",
    "threshold",
    "voxel_size",
    "max_distance",
)


class Level(IntEnum):
    """The levels of REP 107."""

    OK = 0
    WARN = 1
    ERROR = 2


@dataclass(frozen=True)
class Status:
    level: Level
    state: str
    reason: str
    values: dict[str, float | int | str]

    @property
    def message(self) -> str:
        if self.reason.startswith(self.state):
            return self.reason
        return f"{self.state}: {self.reason}" if self.reason else self.state


def verdict(outcome: Outcome) -> tuple[Level, str, str]:
    """The level, state and reason that one scan calls for."""
    reason = "; ".join(filter(None, [outcome.reason, outcome.obstacle]))
    level = Level.WARN if reason else Level.OK
    return Level.ERROR if outcome.state is State.LOST else level, outcome.state.value, reason


class Health:
    """Counts what becomes of every message. Any thread may call any method."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._figures: dict[str, float | int | str] = dict.fromkeys(_RESULT_KEYS, math.nan)
        self._figures |= {"iterations": 0, "inliers": 0, "points": 0, "no_returns": 0}
        self._figures |= {"time_ms": math.nan, "latency_ms": math.nan, "scan_stamp": ""}
        self._figures |= {"deskew": "", "prediction": "", "scan_accepted": False}
        self._verdict = Level.WARN, "waiting", ""
        self._processed_at = self._refused_at = -math.inf
        self._refusal = ""

    def count(self, event: Event) -> None:
        with self._lock:
            self._counts[event] += 1

    def refuse(self, reason: str, now: float) -> None:
        with self._lock:
            self._counts["refused"] += 1
            self._refusal, self._refused_at = reason, now

    def record(self, outcome: Outcome, arrived: float, now: float) -> None:
        seconds, nanoseconds = divmod(outcome.seen.stamp, SECOND)
        with self._lock:
            self._counts.update(processed=1, accepted=int(outcome.result.accepted))
            self._verdict, self._processed_at = verdict(outcome), now
            self._figures = {key: getattr(outcome.result, key) for key in _RESULT_KEYS} | {
                "time_ms": 1000 * outcome.seconds,
                "latency_ms": 1000 * (now - arrived),
                "scan_stamp": f"{seconds}.{nanoseconds:09d}",
                "scan_accepted": outcome.result.accepted,
                "deskew": outcome.deskew,
                "prediction": outcome.prediction,
            }

    def status(self, now: float, waiting_for: str) -> Status:
        """The present state. `waiting_for` is the reason to give if no scan has come lately."""
        with self._lock:
            if now - self._processed_at < SILENCE_SECONDS:
                level, state, reason = self._verdict
            elif now - self._refused_at < SILENCE_SECONDS:
                level, state, reason = Level.ERROR, "waiting", self._refusal
            else:
                level, state, reason = Level.WARN, "waiting", waiting_for
            counts = {event: self._counts[event] for event in get_args(Event)}
            values = {"state": state, "reason": reason, **self._figures, **counts}
            values["scan_refusal"] = self._refusal
            return Status(level, state, reason, values)
