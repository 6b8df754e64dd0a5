"""A node that feeds icp_node and reads its answers, with the usual libraries of a ROS 2 user.

    ros2 run icp_registration icp_node &
    python3 examples/feed_and_read.py

It sends a room as the map, and scans of it from a sensor that drives through. It ends after five
answers, which it prints beside the truth.
"""

import numpy as np
import rclpy
import tf_transformations as transformations
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py import point_cloud2
from std_msgs.msg import Header
from tf2_ros import Buffer, TransformException, TransformListener


def room(seed, count=15_000):
    """Random points on the faces of a room and of a cupboard in it."""
    rng = np.random.default_rng(seed)
    points = rng.random((count, 3))
    points[np.arange(count), rng.integers(0, 3, count)] = rng.integers(0, 2, count)
    cupboard = points[: count // 8] * (1, 2, 2) + (2, 1, 0)
    return np.vstack([points[count // 8 :] * (12, 8, 3) - (6, 4, 0), cupboard])


class Feeder(Node):
    def __init__(self):
        super().__init__("feeder")
        self.answers, self.truths = 0, {}
        self.frames = Buffer()
        self.listener = TransformListener(self.frames, self)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.map = self.create_publisher(PointCloud2, "reference_cloud", latched)
        self.map.publish(point_cloud2.create_cloud_xyz32(Header(frame_id="map"), room(0)))
        self.scans = self.create_publisher(PointCloud2, "source_cloud", 5)
        self.create_subscription(PointCloud2, "aligned_cloud", self.read, 5)
        self.create_timer(0.2, self.feed)

    def feed(self):
        now, way = self.get_clock().now(), np.sin(len(self.truths) / 20)
        truth = transformations.compose_matrix(translate=(way, 0, 0.2), angles=(0, 0, way / 3))
        self.truths[now.nanoseconds] = way, way / 3
        seen = (room(len(self.truths)) - truth[:3, 3]) @ truth[:3, :3]
        header = Header(frame_id="lidar", stamp=now.to_msg())
        self.scans.publish(point_cloud2.create_cloud_xyz32(header, seen))

    def read(self, aligned):
        stamp = Time.from_msg(aligned.header.stamp)
        try:
            found = self.frames.lookup_transform("map", "lidar", stamp).transform
        except TransformException:
            return  # For its first 3 s, the node only listens to TF.
        q = found.rotation
        yaw = transformations.euler_from_quaternion([q.x, q.y, q.z, q.w])[2]
        floor = point_cloud2.read_points(aligned, ["z"], skip_nans=True)["z"].min()
        x, true_yaw = self.truths[stamp.nanoseconds]
        print(
            f"x {found.translation.x:.3f} (true {x:.3f}), yaw {yaw:.3f} (true {true_yaw:.3f}),"
            f" floor at z {floor:.3f}"
        )
        self.answers += 1


if __name__ == "__main__":
    rclpy.init()
    feeder = Feeder()
    while feeder.answers < 5:
        rclpy.spin_once(feeder)
    feeder.destroy_node()
    rclpy.shutdown()
