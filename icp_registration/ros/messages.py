"""The pipeline's plain data as ROS messages."""

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from geometry_msgs.msg import Pose, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.io.pointcloud2 import Payload
from icp_registration.tracking.frames import Edge
from icp_registration.tracking.headers import SECOND
from icp_registration.tracking.health import Status
from icp_registration.tracking.outcome import BasePose, BaseTwist


def header(frame: str, stamp: int) -> Header:
    seconds, nanoseconds = divmod(stamp, SECOND)
    return Header(frame_id=frame, stamp=Time(sec=seconds, nanosec=nanoseconds))


def cloud(payload: Payload, frame: str, stamp: int) -> PointCloud2:
    fields = [PointField(**vars(field)) for field in payload.fields]
    message = PointCloud2(**vars(payload) | {"fields": fields, "data": []})
    message.header = header(frame, stamp)
    message.data = payload.data
    return message


def transforms(*edges: Edge) -> TFMessage:
    message = TFMessage()
    for edge in edges:
        item = TransformStamped(header=header(edge.parent, edge.stamp), child_frame_id=edge.child)
        t, q = item.transform.translation, item.transform.rotation
        (t.x, t.y, t.z), (q.x, q.y, q.z, q.w) = edge.translation, edge.quaternion
        message.transforms.append(item)
    return message


def bare_pose(transform: Floats) -> Pose:
    message = Pose()
    p, q = message.position, message.orientation
    p.x, p.y, p.z = transform[:3, 3].tolist()
    q.x, q.y, q.z, q.w = se3.to_quaternion(transform).tolist()
    return message


def pose(base: BasePose, frame: str, stamp: int) -> PoseWithCovarianceStamped:
    message = PoseWithCovarianceStamped(header=header(frame, stamp))
    message.pose.pose = bare_pose(base.transform)
    message.pose.covariance = base.covariance.flatten()
    return message


def odometry(located: PoseWithCovarianceStamped, base: str, motion: BaseTwist) -> Odometry:
    message = Odometry(header=located.header, child_frame_id=base, pose=located.pose)
    v, w = message.twist.twist.linear, message.twist.twist.angular
    v.x, v.y, v.z, w.x, w.y, w.z = motion.twist.tolist()
    message.twist.covariance = motion.covariance.flatten()
    return message


def diagnostic(status: Status, name: str, hardware: str) -> DiagnosticStatus:
    values = [
        KeyValue(key=key, value=f"{value:.6g}" if isinstance(value, float) else str(value))
        for key, value in status.values.items()
    ]
    level = bytes([status.level])
    return DiagnosticStatus(
        level=level, name=name, message=status.message, hardware_id=hardware, values=values
    )
