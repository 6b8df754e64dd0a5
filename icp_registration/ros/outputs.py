"""Everything that the node publishes."""

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from icp_registration.ros import messages, qos
from icp_registration.ros.views import Views
from icp_registration.tracking.frames import Edge
from icp_registration.tracking.health import Status
from icp_registration.tracking.outcome import Outcome
from icp_registration.tracking.references import IndexedReference


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._tf = node.create_publisher(TFMessage, "/tf", qos.TF)
        self._pose = node.create_publisher(PoseWithCovarianceStamped, "pose", qos.LATCHED)
        self._odometry = node.create_publisher(Odometry, "odometry", qos.STREAM)
        self._aligned = node.create_publisher(PointCloud2, "aligned_cloud", qos.STREAM)
        self._preview = node.create_publisher(PointCloud2, "reference_preview", qos.LATCHED)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", qos.DIAGNOSTICS)
        self._views = Views(node)

    def close(self) -> None:
        own = self._tf, self._pose, self._odometry, self._aligned, self._preview, self._diagnostics
        for publisher in *own, *self._views.publishers:
            self._node.destroy_publisher(publisher)

    def edge(self, edge: Edge | None) -> None:
        if edge:
            self._tf.publish(messages.transforms(edge))

    def scan(self, outcome: Outcome) -> None:
        """All but its edge. The small and urgent messages go first."""
        frame, _, stamp = outcome.seen
        if outcome.pose and outcome.twist:
            located = messages.pose(outcome.pose, frame, stamp)
            self._pose.publish(located)
            self._odometry.publish(messages.odometry(located, outcome.pose.frame, outcome.twist))
        if outcome.result.accepted and self._aligned.get_subscription_count():
            self._aligned.publish(messages.cloud(outcome.aligned(), frame, stamp))
        self._views.show(outcome)

    def reference(self, reference: IndexedReference) -> None:
        self._preview.publish(messages.cloud(reference.preview(), reference.frame, reference.stamp))

    def status(self, status: Status, source_topic: str) -> None:
        name = self._node.get_fully_qualified_name().removeprefix("/")
        now = self._node.get_clock().now().nanoseconds
        self._diagnostics.publish(messages.diagnostics(status, name, source_topic, now))
