"""The pipeline wired to topics and threads: all that a configured node holds."""

import math
import threading
from time import monotonic

from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from icp_registration.ros import qos
from icp_registration.ros.inputs import CloudInput
from icp_registration.ros.log import QuietLog
from icp_registration.ros.outputs import Outputs
from icp_registration.ros.parameters import Settings
from icp_registration.ros.worker import Worker
from icp_registration.tracking.health import SILENCE_SECONDS, Health, Level
from icp_registration.tracking.pipeline import Pipeline

TICK_SECONDS = 0.2
REPORT_SECONDS = 0.9


class Session:
    """The executor only hands messages over. One thread registers, and another indexes.

    TF and references are taken from the start, so that a map sent once to an inactive node is
    kept. Scans and diagnostics flow between `activate` and `deactivate`.
    """

    def __init__(self, node: Node, settings: Settings) -> None:
        self._node, self._settings = node, settings
        self._log = log = QuietLog(node.get_logger())
        self._pipeline = Pipeline(settings.registration, settings.pipeline, log.warn, monotonic())
        self._health = Health()
        self._outputs = Outputs(node)
        self._reporting = threading.Lock()
        self._reported_at, self._quiet_until = -math.inf, math.inf
        self._newest_reference: PointCloud2 | None = None
        self._reference_fault = ""
        # Until there is a reference the newest scan waits, so the two may come in either order.
        self._registrar = Worker("register", self._register, self._fail, held=True)
        self._indexer = Worker("index", self._index, log.error, held=False)
        add = self._pipeline.add_transforms
        self._tf = [
            node.create_subscription(TFMessage, "/tf", lambda m: add(m, False), qos.TF),
            node.create_subscription(
                TFMessage, "/tf_static", lambda m: add(m, True), qos.TF_STATIC
            ),
        ]
        reliability = settings.node.reference_reliability
        self._references = CloudInput(node, "reference_cloud", 1, reliability, self._on_reference)
        self._scans: CloudInput | None = None
        # A steady clock keeps the diagnostics coming while simulated time stands still.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(TICK_SECONDS, self._tick, clock=steady)

    def activate(self) -> None:
        reliability = self._settings.node.source_reliability
        self._scans = CloudInput(self._node, "source_cloud", 5, reliability, self._on_scan)
        self._quiet_until = monotonic() + SILENCE_SECONDS
        self._node.get_logger().info(
            f"ready: aligning {self._scans.topic} to {self._references.topic}"
        )

    def deactivate(self) -> None:
        if self._scans:
            self._scans.close()
        if self._registrar.withdraw():
            self._health.count("dropped")
        self._scans = None

    def close(self) -> None:
        self.deactivate()
        self._node.destroy_timer(self._timer)
        self._references.close()
        for subscription in self._tf:
            self._node.destroy_subscription(subscription)
        self._registrar.close()
        self._indexer.close()
        self._outputs.close()

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self._pipeline.configure(settings.registration, settings.pipeline)
        if self._newest_reference is not None:
            self._indexer.offer(self._newest_reference)

    def _on_reference(self, message: PointCloud2) -> None:
        self._newest_reference = message
        self._indexer.offer(message)

    def _on_scan(self, message: PointCloud2) -> None:
        self._health.count("received")
        if self._registrar.offer((message, monotonic())):
            self._health.count("dropped" if self._pipeline.reference else "refused")

    def _index(self, message: PointCloud2) -> None:
        started, self._reference_fault = monotonic(), ""
        try:
            reference = self._pipeline.add_reference(message)
        except ValueError as error:
            self._reference_fault = f"refused a reference on {self._references.topic}: {error}"
            self._log.warn(self._reference_fault)
            kept = self._pipeline.reference
            if kept is None or kept.origin is message:
                return
            # The one in use may still be due for changed options.
            reference = self._pipeline.add_reference(kept.origin)
        if reference:
            self._health.count("references")
            self._registrar.release()
            self._log.info(
                f"indexed a reference in frame {reference.frame}: {len(reference.index.points):,}"
                f" points after thinning, in {monotonic() - started:.2f} s"
            )
            self._outputs.reference(reference)

    def _register(self, item: tuple[PointCloud2, float]) -> None:
        message, arrived = item
        try:
            outcome = self._pipeline.add_scan(message, monotonic())
        except ValueError as error:
            self._health.refuse(f"refused a scan: {error}", monotonic())
            self._log.warn(f"refused a scan: {error}")
        else:
            self._outputs.scan(outcome)
            self._health.record(outcome, arrived, monotonic())
        self._report()

    def _fail(self, trace: str) -> None:
        self._health.refuse(f"internal error: {trace.splitlines()[-1]}", monotonic())
        self._log.error(trace)

    def _tick(self) -> None:
        self._references.follow(self._settings.node.reference_reliability)
        if self._scans:
            self._scans.follow(self._settings.node.source_reliability)
            self._outputs.edge(self._pipeline.placement.overdue(monotonic()))
            if monotonic() - self._reported_at > REPORT_SECONDS:
                self._report()

    def _report(self) -> None:
        # The lock keeps an older status from being published after a newer one.
        with self._reporting:
            if (scans := self._scans) is None:
                return
            now = self._reported_at = monotonic()
            status = self._health.status(now, self._waiting_for(scans))
            status.values.update(
                missed=scans.missed,
                indexing=self._indexer.busy,
                tf=self._pipeline.placement.summary,
                reference_refusal=self._reference_fault,
            )
            self._outputs.status(status, scans.topic)
        # Refusals have been logged already, and a short wait at the start is no news.
        overdue = status.level == Level.WARN and now > self._quiet_until
        if overdue if status.state == "waiting" else status.reason:
            self._log.warn(status.message)

    def _waiting_for(self, scans: CloudInput) -> str:
        if self._pipeline.reference:
            return f"waiting for scans: {scans.explanation}"
        if self._indexer.busy:
            return "waiting for reference: it is being indexed"
        return f"waiting for reference: {self._reference_fault or self._references.explanation}"
