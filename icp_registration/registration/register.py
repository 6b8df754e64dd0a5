"""Registration from end to end: prepare, run ICP, judge."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import CloudLike, as_cloud
from icp_registration.options.registration import Options
from icp_registration.registration import thresholds
from icp_registration.registration.loop import Stop, run_icp
from icp_registration.registration.matchers import tree_matcher
from icp_registration.registration.matches import collect, placed
from icp_registration.registration.pair import Pair, Unusable, prepare
from icp_registration.registration.reference import Reference
from icp_registration.registration.result import Result


def register(
    source: CloudLike,
    reference: CloudLike | Reference,
    initial: ArrayLike | None = None,
    **options: Any,
) -> Result:
    """Find the transform that takes `source` into the frame of `reference`.

    `initial` is a 4×4 guess of it. The options are those of `Options`, and override the ones that
    a `Reference` was made with. Invalid arguments raise ValueError; a poor alignment is a result.
    """
    guess = None if initial is None else se3.checked(initial, "initial")
    reference, settings = with_options(reference, options)
    return solve(prepare(as_cloud(source), reference, settings), guess)


def with_options(
    reference: CloudLike | Reference, options: dict[str, Any]
) -> tuple[Reference, Options]:
    """The reference as a `Reference`, and the options in force against it."""
    if isinstance(reference, Reference):
        return reference, reference.options.updated(**options)
    settings = Options().updated(**options)
    return Reference.lazy(reference, settings), settings


def solve(pair: Pair | Unusable, guess: Floats | None, widest: float | None = None) -> Result:
    start = np.eye(4) if guess is None else guess
    if isinstance(pair, Unusable):
        return Result(
            start,
            False,
            pair.reason,
            False,
            Stop.FEW_MATCHES.value,
            0,
            0.0,
            np.nan,
            np.eye(6) * 1e6,
            0,
            0,
            pair.no_returns,
            np.nan,
            np.nan,
            np.nan,
        )
    widest = widest or thresholds.widest(pair)
    run = run_icp(pair, pair.local(start), widest)
    rows = np.arange(len(pair.source), dtype=np.int32)
    moved = placed(run.pose, pair.source.columns(rows), True)
    reach = min(thresholds.floor_of(pair), widest)
    matcher = run.matcher or tree_matcher(pair.reference, len(rows), 1)
    matches = collect(pair, run.pose, reach, rows, moved, matcher(moved, reach))
    matches = matches.distances[matches.weights > 0]
    fitness = len(matches) / len(rows)
    rmse = float(np.sqrt(np.mean(matches**2))) if len(matches) else np.nan
    reason = ""
    if len(matches) < 50:
        reason = f"only {len(matches)} points match"
    elif fitness < 0.4:
        reason = f"only {fitness:.0%} of the points match"
    trace = tuple(
        dataclasses.replace(i, transform=pair.transform(i.transform, start)) for i in run.trace
    )
    covariance = (
        np.diag(np.repeat([1, 1 / pair.source.radius**2], 3)) * reach**2 / max(len(matches), 1)
    )
    return Result(
        pair.transform(run.pose, start),
        not reason,
        reason,
        run.stop.converged,
        run.stop.value,
        run.iterations,
        fitness,
        rmse,
        covariance,
        len(matches),
        len(rows),
        pair.no_returns,
        reach,
        pair.voxel_size,
        widest,
        trace=trace,
    )
