"""Where a track starts: at a pose that the user gave, or at what TF suggests."""

from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.io.pointcloud2 import Message
from icp_registration.tracking.headers import frame_of, stamp_of

_CLICK_VARIANCES = np.array([0.25, 0.25, 0.25, 0.003, 0.003, (np.pi / 12) ** 2])
"""RViz's for x, y and yaw. Other senders leave the covariance zero, yet are no more exact."""


@dataclass(frozen=True, eq=False)
class Start:
    """A pose of the base in the reference's frame. Without one, TF may know."""

    pose: Floats | None = None
    covariance: Floats | None = None
    """Only a pose from `initialpose` has one."""
    frame: str = ""
    stamp: int | None = None
    anywhere: bool = False
    """Not even TF is to be believed."""

    @classmethod
    def from_message(cls, message: Message) -> "Start":
        """Read a PoseWithCovarianceStamped. One that is no pose raises ValueError."""
        p, q = message.pose.pose.position, message.pose.pose.orientation
        position, quaternion = (p.x, p.y, p.z), (q.x, q.y, q.z, q.w)
        variances = np.reshape(message.pose.covariance, (6, 6)).diagonal()
        if not np.isfinite([*position, *quaternion, *variances]).all():
            raise ValueError("it holds NaN or infinity")
        if not 0.9 < np.linalg.norm(quaternion) < 1.1:
            raise ValueError(f"its orientation {quaternion} is not a unit quaternion")
        return cls(
            se3.from_quaternion(position, quaternion),
            np.diag(np.maximum(variances, _CLICK_VARIANCES)),
            frame_of(message),
            stamp_of(message),
        )

    def check_frame(self, reference_frame: str) -> None:
        if self.frame and self.frame != reference_frame:
            raise ValueError(f"it is in the frame {self.frame}, not in {reference_frame}")
