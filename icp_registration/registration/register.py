"""Registration from end to end: prepare the clouds, find the pose, and report it."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from icp_registration.geometry import se3
from icp_registration.geometry.cloud import CloudLike, as_cloud
from icp_registration.options.registration import Options
from icp_registration.registration.attempt import Attempt
from icp_registration.registration.guess import Guess, checked_guess, even_covariance
from icp_registration.registration.judging.covariance import about_origin
from icp_registration.registration.loop import Stop, kept_and_error
from icp_registration.registration.pair import Pair, Unusable, prepare
from icp_registration.registration.reference import Reference
from icp_registration.registration.result import Result
from icp_registration.registration.strategy import best_attempt
from icp_registration.registration.thresholds import floor_of


def register(
    source: CloudLike,
    reference: CloudLike | Reference,
    initial: ArrayLike | None = None,
    *,
    initial_covariance: ArrayLike | None = None,
    **options: Any,
) -> Result:
    """Find the transform that takes `source` into the frame of `reference`.

    `initial` is a 4×4 guess of it, and `initial_covariance` that guess's 6×6 uncertainty, in the
    form of `Result.covariance`. The options are those of `Options`, and override the ones that a
    `Reference` was made with. Invalid arguments raise ValueError; a poor alignment is a result.
    """
    cloud = as_cloud(source)
    reference, settings = with_options(reference, options)
    guess = checked_guess(initial, initial_covariance, settings.estimate_scale)
    pair = prepare(cloud, reference, settings)
    if isinstance(pair, Unusable):
        return refusal(pair, guess)
    return report(pair, best_attempt(pair, guess), guess)


def with_options(
    reference: CloudLike | Reference, options: dict[str, Any]
) -> tuple[Reference, Options]:
    """The reference as a `Reference`, and the options in force against it."""
    if isinstance(reference, Reference):
        return reference, reference.options.updated(**options)
    settings = Options().updated(**options)
    return Reference.lazy(reference, settings), settings


def refusal(unusable: Unusable, guess: Guess) -> Result:
    return Result(
        transform=guess.transform.copy(),
        accepted=False,
        reason=unusable.reason,
        converged=False,
        stop_reason=Stop.FEW_MATCHES.value,
        iterations=0,
        fitness=0.0,
        rmse=np.nan,
        covariance=even_covariance(1e3, 1.0),
        inliers=0,
        points=0,
        no_returns=unusable.no_returns,
        threshold=np.nan,
        voxel_size=np.nan,
        max_distance=np.nan,
    )


def report(pair: Pair, tried: Attempt, guess: Guess) -> Result:
    run, verdict, matches = tried.run, tried.verdict, tried.evidence.matches
    threshold = min(floor_of(pair), tried.widest)
    if pair.options.threshold == "fixed":
        threshold = min(tried.widest, matches.threshold)
    inliers, rmse = kept_and_error(matches.distances, matches.weights, threshold)

    if tried.objection:  # It may be anywhere.
        covariance = even_covariance(3 * pair.source.radius, pair.source.radius)
    else:
        covariance = verdict.covariance()
        if pair.rounding:  # A whole wall snaps to the grid as one, so that does not average out.
            covariance += even_covariance(pair.rounding / 12**0.5, pair.source.radius)
        kept = verdict.directions.weak_part
        if pair.planar:
            kept = kept + np.diag([0.0, 0, 1, 1, 1, 0])
        if pair.planar or verdict.directions.names:
            prior = guess.local_covariance(pair)
            covariance += kept @ prior @ kept.T
            covariance += verdict.directions.spill(prior, pair)
    return Result(
        transform=pair.transform(run.pose, guess.transform),
        accepted=not tried.objection,
        reason=tried.objection,
        converged=run.stop.converged,
        stop_reason=run.stop.value,
        iterations=run.iterations,
        fitness=inliers / len(matches),
        rmse=rmse if inliers else np.nan,
        covariance=about_origin(covariance, run.pose, pair.source.origin),
        inliers=inliers,
        points=len(matches),
        no_returns=pair.no_returns,
        threshold=threshold,
        voxel_size=pair.voxel_size,
        max_distance=tried.widest,
        weak_directions=verdict.directions.names,
        used_global_search=tried.searched,
        scale=se3.scale_of(run.pose) if pair.options.estimate_scale else 1.0,
        trace=tuple(
            dataclasses.replace(step, transform=pair.transform(step.transform, guess.transform))
            for step in run.trace
        ),
    )
