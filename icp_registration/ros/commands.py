"""How a user steers the pipeline: a first pose, and the services that start it anew."""

from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node
from std_srvs.srv import Empty, Trigger

from icp_registration.ros import qos
from icp_registration.tracking.pipeline import Pipeline


class Commands:
    def __init__(self, node: Node, pipeline: Pipeline) -> None:
        self._node, self._pipeline = node, pipeline
        self._subscription = node.create_subscription(
            PoseWithCovarianceStamped, "initialpose", self._on_pose, qos.STREAM
        )
        self._services = [
            self._serve(Trigger, "~/reset", pipeline.reset),
            self._serve(Trigger, "~/relocalise", pipeline.relocalise),
            # AMCL's name, which Nav2's behaviour trees call.
            self._serve(Empty, "reinitialize_global_localization", pipeline.relocalise),
        ]

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
        for service in self._services:
            self._node.destroy_service(service)

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        self._obey("an initial pose", lambda: self._pipeline.add_initial_pose(message))

    def _serve(self, kind: Any, name: str, action: Callable[[], None]) -> Any:
        def respond(request: Any, response: Any) -> Any:
            success, text = self._obey(f"a call of {name}", action)
            if kind is Trigger:
                response.success, response.message = success, text
            return response

        return self._node.create_service(kind, name, respond)

    def _obey(self, what: str, action: Callable[[], None]) -> tuple[bool, str]:
        try:
            action()
        except ValueError as error:
            self._node.get_logger().warning(f"refused {what}: {error}")
            return False, str(error)
        self._node.get_logger().info(f"took {what}")
        return True, "tracking starts anew with the next scan"
