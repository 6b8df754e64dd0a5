"""What only RViz wants to see. Each is built only while something subscribes."""

from collections import deque

import numpy as np
from geometry_msgs.msg import Point, PoseStamped
from nav_msgs.msg import Path
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from icp_registration.arrays import Floats
from icp_registration.geometry.cloud import Cloud
from icp_registration.io import pointcloud2
from icp_registration.ros import messages, qos
from icp_registration.tracking.headers import SECOND
from icp_registration.tracking.outcome import Outcome

MAX_PATH_POSES = 1000
_PATH_STEP = 0.1
"""Metres between the poses of the path."""
_MAX_LINES = 500


class Views:
    def __init__(self, node: Node) -> None:
        self._path = node.create_publisher(Path, "path", qos.STREAM)
        self._matches = node.create_publisher(Marker, "matches", qos.STREAM)
        self._residuals = node.create_publisher(PointCloud2, "residuals", qos.STREAM)
        self.publishers = self._path, self._matches, self._residuals
        self._poses: deque[PoseStamped] = deque(maxlen=MAX_PATH_POSES)
        self._place: Floats = np.zeros(3)
        self._path_sent = 0

    def show(self, outcome: Outcome) -> None:
        self._extend_path(outcome)
        lines, colors = (p.get_subscription_count() for p in (self._matches, self._residuals))
        if not (lines or colors) or outcome.matches is None:
            return
        frame, _, stamp = outcome.seen
        matches = outcome.matches
        origin = matches.pair.reference.origin
        if colors:
            residuals = np.minimum(matches.distances, np.float32(matches.threshold))
            cloud = Cloud(matches.source + origin, intensity=residuals)
            self._residuals.publish(messages.cloud(pointcloud2.encode(cloud), frame, stamp))
        if lines:
            rows = np.flatnonzero(matches.weights)
            rows = rows[:: len(rows) // _MAX_LINES + 1]
            ends = np.stack([matches.source[rows], matches.reference[rows]], axis=1) + origin
            marker = Marker(header=messages.header(frame, stamp), type=Marker.LINE_LIST)
            marker.scale.x = float(matches.pair.voxel_size) / 10
            marker.color = ColorRGBA(r=0.8, g=0.47, b=0.65, a=1.0)
            marker.points = [Point(x=x, y=y, z=z) for x, y, z in ends.reshape(-1, 3).tolist()]
            self._matches.publish(marker)

    def _extend_path(self, outcome: Outcome) -> None:
        if outcome.pose is None:
            return
        frame, _, stamp = outcome.seen
        header, transform = messages.header(frame, stamp), outcome.pose.transform
        if outcome.is_first:
            self._poses.clear()
        if not self._poses or np.linalg.norm(transform[:3, 3] - self._place) >= _PATH_STEP:
            self._poses.append(PoseStamped(header=header, pose=messages.bare_pose(transform)))
            self._place = transform[:3, 3]
        # The whole path goes out each time, which is too slow for the sensor's rate.
        if self._path.get_subscription_count() and abs(stamp - self._path_sent) >= SECOND:
            self._path_sent = stamp
            self._path.publish(Path(header=header, poses=list(self._poses)))
