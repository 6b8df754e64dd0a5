"""Events through the pipeline, one step for each scan."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from icp_registration.arrays import Floats
from icp_registration.replay.events import Event, Kind
from icp_registration.tracking.headers import stamp_of
from icp_registration.tracking.health import verdict
from icp_registration.tracking.outcome import Outcome
from icp_registration.tracking.pipeline import Pipeline
from icp_registration.tracking.placement import LISTENING_SECONDS

STARTED, NOW = -2 * LISTENING_SECONDS, 0.0
"""The pipeline's clock. Its time of listening is over, because sources give that TF first."""


@dataclass(frozen=True, eq=False)
class Step:
    number: int
    origin: str
    stamp: int
    outcome: Outcome | None
    """None if the scan was refused."""
    state: str
    reason: str

    @property
    def pose(self) -> Floats | None:
        """Of the base. A scan counts as accepted if it has one."""
        return self.outcome.pose.transform if self.outcome and self.outcome.pose else None


def steps(
    events: Iterable[Event], pipeline: Pipeline, warn: Callable[[str], None]
) -> Iterator[Step | Event]:
    """A step for each scan, and each other event once the pipeline has taken it."""
    number = 0
    for event in events:
        if event.kind is Kind.SCAN:
            yield _step(number, event, pipeline)
            number += 1
            continue
        try:
            _hand_over(event, pipeline)
        except ValueError as error:
            warn(f"refused a message on {event.origin}: {error}")
        else:
            yield event


def _step(number: int, event: Event, pipeline: Pipeline) -> Step:
    stamp = event.time if event.fault else stamp_of(event.message)
    try:
        if event.fault:
            raise ValueError(event.fault)
        outcome = pipeline.add_scan(event.message, NOW)
    except ValueError as error:
        return Step(number, event.origin, stamp, None, "refused", str(error))
    return Step(number, event.origin, stamp, outcome, *verdict(outcome)[1:])


def _hand_over(event: Event, pipeline: Pipeline) -> None:
    if event.fault:
        raise ValueError(event.fault)
    if event.kind is Kind.REFERENCE:
        pipeline.add_reference(event.message)
    elif event.kind is not Kind.INITIAL_POSE:
        pipeline.add_transforms(event.message, event.kind is Kind.TF_STATIC)
    elif not pipeline.placement.options.odometry:
        pipeline.add_initial_pose(event.message)
