"""The ICP loop."""

import math
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from icp_registration.arrays import Floats, Indices, Singles
from icp_registration.compiled import vectorised
from icp_registration.geometry.sampling import spread_rows
from icp_registration.options.registration import Part
from icp_registration.registration import solvers
from icp_registration.registration.estimators import make_estimator
from icp_registration.registration.filters import make_filters
from icp_registration.registration.matchers import Matcher, make_matcher
from icp_registration.registration.matches import Matches, collect, placed
from icp_registration.registration.pair import MIN_POINTS, Pair
from icp_registration.registration.result import Iteration
from icp_registration.registration.thresholds import Threshold

_COARSE_POINTS = 350
_NO_MOTION = np.empty(0)


class Stop(str, Enum):
    SMALL_STEP = "small step"
    STEADY_ERROR = "steady error"
    TARGET_ERROR = "target error"
    ITERATION_CAP = "iteration cap"
    TIME_BUDGET = "time budget"
    FEW_MATCHES = "too few matches"

    @property
    def converged(self) -> bool:
        return self in (Stop.SMALL_STEP, Stop.STEADY_ERROR, Stop.TARGET_ERROR)


@dataclass(frozen=True)
class Level:
    method: Part
    rows: Indices
    """The source points in use."""
    matcher: Matcher
    last_iteration: int
    """A coarse level gives way here at the latest, to leave the finer ones part of the cap."""
    final: bool


@dataclass
class Run:
    """The state of one ICP run, and at the end its outcome."""

    pose: Floats
    threshold: Threshold
    iterations: int = 0
    stop: Stop = Stop.ITERATION_CAP
    trace: list[Iteration] = field(default_factory=list)
    """With local poses."""
    matcher: Matcher | None = None
    """A tree matcher that has seen all source points, and remembers its searches."""


def run_icp(
    pair: Pair,
    start: Floats,
    widest: float,
    free: Floats | None = None,
    coarse_only: bool = False,
    after: Run | None = None,
) -> Run:
    """Converge from a local pose. `free` restricts the motion to combinations of its rows.

    `after` is a run that this one continues, at the finest level alone.
    """
    run, levels = Run(start, Threshold(pair, widest)), _levels(pair, coarse_only)
    if after is not None:
        run.iterations, run.trace, levels = after.iterations, after.trace, levels[-1:]
    for level in levels:
        if run.iterations and pair.out_of_time:
            run.stop = Stop.TIME_BUDGET
            break
        if run.iterations < level.last_iteration:
            run.stop = _converge(pair, level, run, free)
        if pair.options.matcher == "kdtree" and len(level.rows) == len(pair.source):
            run.matcher = level.matcher
    return run


def _levels(pair: Pair, coarse_only: bool) -> list[Level]:
    options, total = pair.options, len(pair.source)
    span = total / _COARSE_POINTS
    count = options.levels or max(1 + math.ceil(math.log(max(span / 2, 1), 8)), 1)
    sizes = [round(total / max(span, 1) ** (k / max(count - 1, 1))) for k in reversed(range(count))]
    method = "point_to_surface" if options.method == "auto" else options.method
    plan = [(method, size) for size in (sizes[:1] if coarse_only else sizes)]
    if options.method == "auto":
        plan.insert(0, ("point_to_point", sizes[0]))
    matchers = {size: make_matcher(pair, size) for size in {size for _, size in plan}}
    reserved = max(options.max_iterations // 8, 1)
    return [
        Level(
            method,
            spread_rows(total, size),
            matchers[size],
            options.max_iterations - reserved * min(len(plan) - 1 - place, 4),
            final=place == len(plan) - 1,
        )
        for place, (method, size) in enumerate(plan)
    ]


def _converge(pair: Pair, level: Level, run: Run, free: Floats | None) -> Stop:
    options, threshold, radius = pair.options, run.threshold, pair.source.radius
    estimate = make_estimator(level.method, pair, free)
    refining = level.final and level.method != "point_to_point"
    usual = () if refining else ("one_to_one",)
    filters = make_filters(usual if options.filters is None else options.filters)
    points = pair.source.columns(level.rows)
    # Steps below float32's precision are rounding noise.
    precision = 2e-7 * (5 * radius + math.hypot(*run.pose[:3, 3].tolist()))
    previous_motion, previous_error, gain = _NO_MOTION, np.inf, 1.0
    while run.iterations < level.last_iteration:
        moved = placed(run.pose, points, True)
        found = level.matcher(moved, threshold.value)
        matches = collect(pair, run.pose, threshold.value, level.rows, moved, found)
        for drop in filters:
            drop(matches)
        kept, error = kept_and_error(matches.distances, matches.weights, np.inf)
        if kept < MIN_POINTS:
            return Stop.FEW_MATCHES
        shared = _many_to_one(matches) if options.trace else 0.0
        motion, sigma, effect = estimate(matches, max(threshold.slack / 4, precision))
        pose, gain, step = solvers.advanced(run.pose, motion, previous_motion, gain, radius)
        if not math.isfinite(step):
            return Stop.FEW_MATCHES
        run.pose = pose
        run.iterations += 1
        if options.trace:
            name = getattr(level.method, "__name__", str(level.method))
            counts = len(level.rows), kept, shared
            run.trace.append(Iteration(run.pose, name, *counts, error, threshold.value, step))

        was_settled = threshold.settled
        step = min(step, gain * effect)
        threshold.update(error, step)
        if level.final:
            # The noise leaves the pose uncertain by about σ·√(6/n); far smaller steps gain nothing.
            # SVD ICP creeps, though, so several more steps lie behind each small one.
            share = 0.15 if level.method == "point_to_point" else 0.6
            small = options.step_tolerance or share * sigma * math.sqrt(6 / kept)
            ready = was_settled
        else:
            small, ready = 3 * sigma * math.sqrt(6 / kept), threshold.near_floor(2)
            if level.method == "point_to_point" != options.method:
                # From here the surfaces lead on in a step or two, where SVD would creep.
                small, ready = np.inf, threshold.near_floor(3)
        may_stop = not level.final or run.iterations >= options.min_iterations
        if may_stop and options.target_mse and error**2 <= options.target_mse:
            return Stop.TARGET_ERROR
        if may_stop and ready and step <= max(small, precision):
            return Stop.SMALL_STEP
        if (
            may_stop
            and ready
            and abs(previous_error**2 - error**2) < options.error_tolerance * error**2
        ):
            return Stop.STEADY_ERROR
        if pair.out_of_time:
            return Stop.TIME_BUDGET
        previous_motion, previous_error = motion if options.accelerate else _NO_MOTION, error
    return Stop.ITERATION_CAP


def _many_to_one(matches: Matches) -> float:
    claims = np.unique(matches.reference_rows[matches.weights > 0], return_counts=True)[1]
    return float(claims[claims > 1].sum() / claims.sum())


@vectorised
def kept_and_error(distances: Singles, weights: Singles, limit: float) -> tuple[int, float]:
    """The number of matches that have a weight and are within `limit`, and their RMS distance."""
    kept, squared = 0, 0.0
    for i in range(len(weights)):
        counts = (weights[i] > 0) & (distances[i] <= np.float32(limit))
        kept += counts
        squared += counts * np.float64(distances[i]) ** 2
    return kept, np.sqrt(squared / max(kept, 1))
