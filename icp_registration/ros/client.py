"""The other end of the node's topics, for the demo, the tests and the benchmark."""

import posixpath
import shlex
import subprocess
import time
from collections.abc import Callable
from typing import Any, TypeVar

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.ros import qos
from icp_registration.tracking.frames import Edge
from icp_registration.tracking.headers import stamp_of

T = TypeVar("T")
START_SECONDS = 600.0
"""Enough for a slow computer to compile."""


class Client:
    """Records what the node says, during its own waits. These fail if a watched process does."""

    def __init__(self, *watched: subprocess.Popen[bytes]) -> None:
        self.node = Node("icp_client", start_parameter_services=False)
        self.watched = list(watched)
        self.statuses: list[dict[str, str]] = []
        self.edges: list[Edge] = []
        self.poses: dict[int, Floats] = {}
        """By stamp."""
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        deep = QoSProfile(depth=1000)
        latched = QoSProfile(depth=1000, durability=qos.LATCHED.durability)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_status, deep)
        self.node.create_subscription(TFMessage, "/tf", self._on_transforms, deep)
        self.node.create_subscription(PoseWithCovarianceStamped, "pose", self._on_pose, latched)

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()

    def count(self, key: str) -> int:
        """A counter of the newest status."""
        return int(self.statuses[-1][key]) if self.statuses else 0

    def publisher(self, topic: str, profile: QoSProfile = qos.STREAM) -> Any:
        """A publisher of clouds, once the node has subscribed to it."""
        publisher = self.node.create_publisher(PointCloud2, topic, profile)
        self.wait(publisher.get_subscription_count, f"a subscriber to {topic}")
        return publisher

    def call(self, kind: Any, name: str, **fields: Any) -> Any:
        """Call a service. A relative name is one of the node's own."""
        client = self.node.create_client(kind, posixpath.join("/icp_registration", name))
        self.wait(client.service_is_ready, f"the service {name}")
        future = client.call_async(kind.Request(**fields))
        self.wait(future.done, f"an answer from {name}", START_SECONDS)
        self.node.destroy_client(client)
        return future.result()

    def set(self, **values: Any) -> Any:
        """Set parameters of the node, all or none, and return its answer."""
        parameters = [Parameter(n, value=v).to_parameter_msg() for n, v in values.items()]
        service = SetParametersAtomically, "set_parameters_atomically"
        return self.call(*service, parameters=parameters).result

    def wait_for_node(self) -> None:
        self.wait(lambda: self.statuses, "the node to start", START_SECONDS)

    def wait(self, condition: Callable[[], T], what: str, seconds: float = 30.0) -> T:
        """Listen until `condition` gives something true, and return that."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            for process in self.watched:
                if process.poll():
                    command = shlex.join(map(str, process.args))  # type: ignore[arg-type]
                    raise ChildProcessError(f"exit status {process.returncode} from {command}")
            if time.monotonic() > deadline:
                last = self.statuses[-1] if self.statuses else "nothing"
                raise TimeoutError(f"waited {seconds:g} s for {what}; the node last said {last}")
            self._executor.spin_once(timeout_sec=0.05)
        return value

    def listen(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (remaining := deadline - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=remaining)

    def _on_status(self, message: DiagnosticArray) -> None:
        self.statuses += [{item.key: item.value for item in s.values} for s in message.status]

    def _on_transforms(self, message: TFMessage) -> None:
        self.edges += map(Edge.from_message, message.transforms)

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        p, q = message.pose.pose.position, message.pose.pose.orientation
        self.poses[stamp_of(message)] = se3.from_quaternion((p.x, p.y, p.z), (q.x, q.y, q.z, q.w))
