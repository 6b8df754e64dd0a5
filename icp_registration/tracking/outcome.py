"""What the pipeline makes of one scan, as plain data."""

from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.io import laserscan, pointcloud2
from icp_registration.registration.matches import Matches
from icp_registration.registration.result import Result
from icp_registration.tracking.frames import Edge
from icp_registration.tracking.placement import Sighting
from icp_registration.tracking.tracker import State
from icp_registration.tracking.twists import twist_between

UNKNOWN_VARIANCE = 1e6


@dataclass(frozen=True, eq=False)
class BasePose:
    frame: str
    transform: Floats
    """`T_reference_base`."""
    covariance: Floats
    """6×6 in ROS order, in the reference's axes, about the base's origin."""

    @classmethod
    def from_result(cls, result: Result, frame: str, T_base_scan: Floats) -> "BasePose":
        transform = result.transform @ se3.inverse(T_base_scan)
        jacobian = se3.about(transform[:3, 3] - result.transform[:3, 3])
        return cls(frame, transform, jacobian @ result.covariance @ jacobian.T)


@dataclass(frozen=True, eq=False)
class BaseTwist:
    """Linear and angular velocity of the base, in its own axes."""

    twist: Floats
    covariance: Floats

    @classmethod
    def between(cls, before: BasePose | None, now: BasePose, seconds: float) -> "BaseTwist":
        """From two poses alone, so that a filter which also has the wheels counts them once."""
        if before is None or before.frame != now.frame or seconds <= 0:
            return cls(np.zeros(6), UNKNOWN_VARIANCE * np.eye(6))
        axes = np.zeros((6, 6))
        axes[:3, :3] = axes[3:, 3:] = now.transform[:3, :3]
        covariance = axes.T @ (before.covariance + now.covariance) @ axes / seconds**2
        return cls(twist_between(before.transform, now.transform, seconds), covariance)


@dataclass(frozen=True, eq=False)
class Outcome:
    seen: Sighting
    message: pointcloud2.Message
    cloud: Cloud
    """The scan in its own frame, deskewed to its stamp."""
    result: Result
    state: State
    reason: str
    """Why the state is not `tracking`."""
    seconds: float
    """How long decoding and registration took."""
    deskew: str
    """Which point times were used, or why none."""
    prediction: str
    """Where the guess came from."""
    matches: Matches | None
    """Of an accepted scan, at its pose."""
    is_first: bool = False
    """Its pose does not continue the earlier ones: tracking has started anew, or has jumped."""
    pose: BasePose | None = None
    twist: BaseTwist | None = None
    edge: Edge | None = None
    obstacle: str = ""
    """Why an accepted scan lacks its pose or its edge."""

    def aligned(self) -> pointcloud2.Payload:
        """The whole scan in the reference's frame. It costs a copy, so it is built on demand."""
        if laserscan.is_laserscan(self.message):
            return pointcloud2.encode(self.cloud.transformed(self.result.transform))
        return pointcloud2.transformed(self.message, self.cloud, self.result.transform)
