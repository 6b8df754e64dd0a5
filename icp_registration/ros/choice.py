"""Clouds, or their 2D counterpart on another topic: whichever the robot has."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from icp_registration.ros.inputs import Input, type_name


class Choice:
    """Delivers from one of two topics. Call `follow` a few times a second.

    A 3D robot often has a LaserScan and a grid as well, for its planner. So with `auto` the 2D
    topic counts only as long as the cloud topic has never had a publisher.
    """

    def __init__(
        self,
        node: Node,
        cloud_topic: str,
        flat_topic: str,
        flat_type: Any,
        depth: int,
        deliver: Callable[[Any], None],
    ) -> None:
        self._node, self._depth, self._deliver = node, depth, deliver
        self._cloud_topic, self._flat_topic = cloud_topic, flat_topic
        self._types = {cloud_topic: PointCloud2, flat_topic: flat_type}
        self._had_clouds = False
        self._chosen = ""
        self.input: Input

    def follow(self, wanted: str, reliability: str) -> None:
        """`wanted` is auto or one of the two topics."""
        if wanted == "auto":
            self._had_clouds = self._had_clouds or self._is_offered(self._cloud_topic)
            flat = self._chosen == self._flat_topic or self._is_offered(self._flat_topic)
            wanted = self._flat_topic if flat and not self._had_clouds else self._cloud_topic
        if wanted == self._chosen:
            self.input.follow(reliability)
            return
        self.close()
        kind, self._chosen = self._types[wanted], wanted
        self.input = Input(self._node, kind, wanted, self._depth, reliability, self._on_message)

    def close(self) -> None:
        if self._chosen:
            self.input.close()

    def _on_message(self, message: Any) -> None:
        self._had_clouds = self._had_clouds or isinstance(message, PointCloud2)
        self._deliver(message)

    def _is_offered(self, topic: str) -> bool:
        endpoints = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))
        return any(e.topic_type == type_name(self._types[topic]) for e in endpoints)
