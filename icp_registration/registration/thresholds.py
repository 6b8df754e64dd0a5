"""How far apart two points may be and still match, from one iteration to the next."""

import numpy as np

from icp_registration.registration.pair import Pair

_STEPS_AHEAD = 10
"""A few misplaced points pull only weakly, so their partners may be this many steps away."""


def floor_of(pair: Pair) -> float:
    """A right pose leaves nearly all its matches nearer than this."""
    return 1.5 * pair.reference.resolution


def widest(pair: Pair) -> float:
    """The threshold to start from."""
    if pair.options.max_distance:
        return pair.options.max_distance
    if pair.options.threshold == "annealed":
        return max(float(np.linalg.norm(np.ptp(pair.source.points, axis=0))) / 10, floor_of(pair))
    return max(0.5 * pair.source.radius, 4 * floor_of(pair))


class Threshold:
    def __init__(self, pair: Pair, start: float) -> None:
        self._options = pair.options
        self._bounded = pair.options.filters is None or "distance" in pair.options.filters
        self._value = start
        self._floor = start if pair.options.threshold == "fixed" else min(floor_of(pair), start)
        self._updates = 0
        self._step = start / _STEPS_AHEAD

    @property
    def value(self) -> float:
        return self._value if self._bounded else np.inf

    @property
    def settled(self) -> bool:
        """It will not shrink further, so the pose can converge."""
        return self._value <= self._floor or not self._bounded or self._stays

    @property
    def _stays(self) -> bool:
        return self._options.threshold == "annealed" and self._options.anneal_rate == 1

    def near_floor(self, factor: float) -> bool:
        return self.settled or self._value <= factor * self._floor

    @property
    def slack(self) -> float:
        """How far off the pose may still be."""
        ahead = min(_STEPS_AHEAD * self._step, self._value)
        return ahead if self.settled else max(self._value - self._floor, ahead)

    def update(self, error: float, step: float) -> None:
        """After an iteration whose matches had this RMS distance, and that moved this far."""
        self._updates += 1
        self._step = step
        value = self._value
        if self._options.threshold == "adaptive":
            # Points without a counterpart keep the error up at any threshold, hence the 0.6.
            wanted = max(min(3 * error, 0.6 * value), _STEPS_AHEAD * step)
            # A pose that keeps wandering must not hold the threshold open for good.
            value = min(wanted, value if self._updates < 12 else 0.85 * value)
        elif self._updates >= self._options.anneal_hold:
            value *= self._options.anneal_rate
        self._value = max(value, self._floor)
