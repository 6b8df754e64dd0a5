"""What the report says of a run, gathered in memory that does not grow with its length."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.replay.merged_map import MergedMap
from icp_registration.replay.steps import Step
from icp_registration.tracking.outcome import Outcome

MAX_SAMPLES = 4096
MAX_STRETCHES = 200
_MAX_REASONS = 4
_OVERVIEW_POINTS = 300_000


def kind_of(sentence: str) -> str:
    """The same for two sentences that differ only in their figures."""
    return re.sub(r"[-\d.,]+", "", sentence)


@dataclass
class Stretch:
    """Scans in a row that were not accepted."""

    first: int
    last: int
    start: float
    end: float
    """In seconds after the first scan's stamp."""
    reasons: dict[str, str] = field(default_factory=dict)
    """The first of each kind."""


class Series:
    """The least and greatest of each figure in runs of `stride` scans, so that no spike is lost."""

    def __init__(self, columns: int) -> None:
        self.stride, self._count = 1, 0
        self._lows = np.full((MAX_SAMPLES, columns), np.nan)
        self._highs = self._lows.copy()

    def add(self, row: tuple[float, ...]) -> None:
        if self._count == MAX_SAMPLES * self.stride:
            self.stride *= 2
            for table, pick in (self._lows, np.fmin), (self._highs, np.fmax):
                table[: MAX_SAMPLES // 2] = pick(table[::2], table[1::2])
                table[MAX_SAMPLES // 2 :] = np.nan
        place = self._count // self.stride
        self._lows[place] = np.fmin(self._lows[place], row)
        self._highs[place] = np.fmax(self._highs[place], row)
        self._count += 1

    def ranges(self) -> tuple[Floats, Floats]:
        used = -(-self._count // self.stride)
        return self._lows[:used], self._highs[:used]


class Digest:
    def __init__(self) -> None:
        self.scans = self.accepted = self.stretch_count = 0
        self.states: Counter[str] = Counter()
        self.duration = self.length = 0.0
        self._times: Counter[float] = Counter()
        """Milliseconds to two digits, which leaves few values to count."""
        self.figures = Series(4)
        """Fitness, RMSE in metres, time in ms, and 1 for a scan that was not accepted."""
        self.path = Series(3)
        """x and y of the last accepted pose, and that same 1."""
        self.stretches: list[Stretch] = []
        self.overview: MergedMap | None = None
        self.last: Outcome | None = None
        """The last one that was accepted."""
        self._first_stamp = 0
        self._position = np.full(3, np.nan)
        self._stretch: Stretch | None = None

    def add(self, step: Step) -> None:
        if not self.scans:
            self._first_stamp = step.stamp
        self.scans += 1
        self.states[step.state] += 1
        self.duration = (step.stamp - self._first_stamp) / 1e9
        outcome, failed = step.outcome, step.pose is None
        figures = np.nan, np.nan, np.nan
        if outcome:
            self._times[float(f"{1000 * outcome.seconds:.2g}")] += 1
            figures = outcome.result.fitness, outcome.result.rmse, 1000 * outcome.seconds
        if outcome and step.pose is not None:
            self._accept(outcome, step.pose[:3, 3])
        else:
            self._reject(step)
        self.figures.add((*figures, failed))
        self.path.add((*self._position[:2], failed))

    def median_ms(self) -> float | None:
        """The mean would be that of loading the engine, in a short run."""
        remaining = self._times.total() / 2
        for milliseconds, count in sorted(self._times.items()):
            if (remaining := remaining - count) <= 0:
                return milliseconds
        return None

    def _accept(self, outcome: Outcome, position: Floats) -> None:
        if self.accepted and not outcome.is_first:
            self.length += float(np.linalg.norm(position - self._position))
        self.accepted += 1
        self.last, self._position, self._stretch = outcome, position, None
        if outcome.matches:
            source, result = outcome.matches.pair.source, outcome.result
            self.overview = self.overview or MergedMap(result.voxel_size / 2, _OVERVIEW_POINTS)
            self.overview.add(se3.apply(result.transform, source.points + source.origin))

    def _reject(self, step: Step) -> None:
        if self._stretch is None:
            self._stretch = Stretch(step.number, step.number, self.duration, self.duration)
            self.stretch_count += 1
            if len(self.stretches) < MAX_STRETCHES:
                self.stretches.append(self._stretch)
        self._stretch.last, self._stretch.end = step.number, self.duration
        if len(self._stretch.reasons) < _MAX_REASONS:
            self._stretch.reasons.setdefault(kind_of(step.reason), step.reason)
