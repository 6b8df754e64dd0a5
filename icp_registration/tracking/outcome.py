"""What the pipeline makes of one scan, as plain data."""

from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.io import pointcloud2
from icp_registration.registration.result import Result
from icp_registration.tracking.frames import Edge
from icp_registration.tracking.placement import Sighting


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
        # A turn w about the sensor moves the base by w × lever.
        lever = transform[:3, 3] - result.transform[:3, 3]
        jacobian = np.eye(6)
        jacobian[:3, 3:] = np.cross(np.eye(3), lever).T
        return cls(frame, transform, jacobian @ result.covariance @ jacobian.T)


@dataclass(frozen=True, eq=False)
class Outcome:
    seen: Sighting
    message: pointcloud2.Message
    cloud: Cloud
    result: Result
    seconds: float
    """How long decoding and registration took."""
    pose: BasePose | None
    edge: Edge | None
    obstacle: str
    """Why an accepted scan lacks its pose or its edge."""

    def aligned(self) -> pointcloud2.Payload:
        """The whole scan in the reference's frame. It costs a copy, so it is built on demand."""
        return pointcloud2.transformed(self.message, self.cloud, self.result.transform)
