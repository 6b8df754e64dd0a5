"""The pipeline's plain data as messages, for the node and for a bag alike."""

from collections.abc import Callable

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.io.pointcloud2 import Message, Payload
from icp_registration.tracking.frames import Edge
from icp_registration.tracking.headers import SECOND
from icp_registration.tracking.health import Status
from icp_registration.tracking.outcome import BasePose, BaseTwist


class Messages:
    """`make("std_msgs/Header", **fields)` gets every field, and returns a message of its kind."""

    def __init__(self, make: Callable[..., Message]) -> None:
        self._make = make

    def time(self, stamp: int) -> Message:
        seconds, nanoseconds = divmod(stamp, SECOND)
        return self._make("builtin_interfaces/Time", sec=seconds, nanosec=nanoseconds)

    def header(self, frame: str, stamp: int) -> Message:
        return self._make("std_msgs/Header", frame_id=frame, stamp=self.time(stamp))

    def cloud(self, payload: Payload, frame: str, stamp: int) -> Message:
        fields = [self._make("sensor_msgs/PointField", **vars(field)) for field in payload.fields]
        content = vars(payload) | {"fields": fields}
        return self._make("sensor_msgs/PointCloud2", header=self.header(frame, stamp), **content)

    def transforms(self, *edges: Edge) -> Message:
        items = [
            self._make(
                "geometry_msgs/TransformStamped",
                header=self.header(edge.parent, edge.stamp),
                child_frame_id=edge.child,
                transform=self._make(
                    "geometry_msgs/Transform",
                    translation=self._axes("Vector3", *edge.translation),
                    rotation=self._axes("Quaternion", *edge.quaternion),
                ),
            )
            for edge in edges
        ]
        return self._make("tf2_msgs/TFMessage", transforms=items)

    def bare_pose(self, transform: Floats) -> Message:
        return self._make(
            "geometry_msgs/Pose",
            position=self._axes("Point", *transform[:3, 3].tolist()),
            orientation=self._axes("Quaternion", *se3.to_quaternion(transform).tolist()),
        )

    def pose(self, base: BasePose, frame: str, stamp: int) -> Message:
        uncertain = self._make(
            "geometry_msgs/PoseWithCovariance",
            pose=self.bare_pose(base.transform),
            covariance=base.covariance.flatten(),
        )
        header = self.header(frame, stamp)
        return self._make("geometry_msgs/PoseWithCovarianceStamped", header=header, pose=uncertain)

    def odometry(self, located: Message, base: str, motion: BaseTwist) -> Message:
        """`located` is what `pose` gave."""
        linear, angular = (self._axes("Vector3", *v) for v in motion.twist.reshape(2, 3).tolist())
        twist = self._make(
            "geometry_msgs/TwistWithCovariance",
            twist=self._make("geometry_msgs/Twist", linear=linear, angular=angular),
            covariance=motion.covariance.flatten(),
        )
        content = {"child_frame_id": base, "pose": located.pose, "twist": twist}
        return self._make("nav_msgs/Odometry", header=located.header, **content)

    def diagnostics(self, status: Status, name: str, hardware: str, stamp: int) -> Message:
        values = [
            self._make(
                "diagnostic_msgs/KeyValue",
                key=key,
                value=f"{value:.6g}" if isinstance(value, float) else str(value),
            )
            for key, value in status.values.items()
        ]
        item = self._make(
            "diagnostic_msgs/DiagnosticStatus",
            level=bytes([status.level]),
            name=name,
            message=status.message,
            hardware_id=hardware,
            values=values,
        )
        header = self.header("", stamp)
        return self._make("diagnostic_msgs/DiagnosticArray", header=header, status=[item])

    def _axes(self, kind: str, *values: float) -> Message:
        return self._make(f"geometry_msgs/{kind}", **dict(zip("xyzw", values, strict=False)))
