"""The pipeline wired to topics and threads: all that a configured node holds."""

import math
import threading
from pathlib import Path
from time import monotonic

from nav_msgs.msg import OccupancyGrid
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage

from icp_registration.io.pointcloud2 import Message
from icp_registration.ros import qos
from icp_registration.ros.choice import Choice
from icp_registration.ros.commands import Commands
from icp_registration.ros.log import QuietLog
from icp_registration.ros.outputs import Outputs
from icp_registration.ros.parameters import Settings
from icp_registration.ros.worker import Worker
from icp_registration.tracking.health import SILENCE_SECONDS, Health, Level
from icp_registration.tracking.pipeline import Pipeline

TICK_SECONDS = 0.2
REPORT_SECONDS = 0.9
SCAN_DEPTH = 32
"""A reliable link that has stalled delivers up to 3 s of scans at once."""
PARTNER_SECONDS = 0.25
"""How long a scan waits for the odometry, or the live reference's cloud, of its instant."""
INDEXING_SECONDS = 0.25
"""How long after a reference came scans wait for its index. Then they make do with the old one."""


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
        self._newest_reference: Message | None = None
        self._reference_fault, self._indexed_by = "", -math.inf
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
        self._commands = Commands(node, self._pipeline)
        self._references = Choice(
            node, "reference_cloud", "map", OccupancyGrid, 1, self._on_reference
        )
        self._scans: Choice | None = None
        self._follow(None)
        self.configure(settings)
        # A steady clock keeps the diagnostics coming while simulated time stands still.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(TICK_SECONDS, self._tick, clock=steady)

    def activate(self) -> None:
        scans = Choice(self._node, "source_cloud", "scan", LaserScan, SCAN_DEPTH, self._on_scan)
        self._follow(scans)
        self._scans, self._quiet_until = scans, monotonic() + SILENCE_SECONDS
        target = "its own local map" if self._settings.pipeline.odometry else self._reference_name
        self._node.get_logger().info(f"ready: aligning {scans.input.topic} to {target}")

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
        self._commands.close()
        for subscription in self._tf:
            self._node.destroy_subscription(subscription)
        self._registrar.close()
        self._indexer.close()
        self._outputs.close()

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self._pipeline.configure(settings.registration, settings.pipeline)
        if settings.pipeline.odometry:
            self._registrar.release()
        elif settings.node.reference_file:
            self._indexer.offer(Path(settings.node.reference_file).expanduser())
        elif self._newest_reference is not None:
            self._indexer.offer(self._newest_reference)

    @property
    def _reference_name(self) -> str:
        return self._settings.node.reference_file or self._references.input.topic

    def _follow(self, scans: Choice | None) -> None:
        options = self._settings.node
        self._references.follow(options.reference_input, options.reference_reliability)
        if scans:
            scans.follow(options.source_input, options.source_reliability)

    def _on_reference(self, message: Message) -> None:
        self._newest_reference = message
        if not (self._settings.node.reference_file or self._settings.pipeline.odometry):
            if not self._indexer.busy:  # A stream of slow maps must not hold up every scan.
                self._indexed_by = monotonic() + INDEXING_SECONDS
            self._indexer.offer(message)

    def _on_scan(self, message: Message) -> None:
        self._health.count("received")
        if self._registrar.offer((message, monotonic())):
            self._health.count("dropped" if self._pipeline.reference_frame else "refused")
            self._outputs.edge(self._pipeline.skip_scan(message))

    def _index(self, message: Message | Path) -> None:
        started, self._reference_fault = monotonic(), ""
        try:
            reference = self._pipeline.add_reference(message)
        except ValueError as error:
            where = " file" if isinstance(message, Path) else f" on {self._reference_name}"
            self._reference_fault = f"refused a reference{where}: {error}"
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

    def _register(self, item: tuple[Message, float]) -> None:
        message, arrived = item
        self._indexer.await_rest(max(self._indexed_by - monotonic(), 0))
        self._pipeline.awaits_partner(message, PARTNER_SECONDS)
        try:
            outcome = self._pipeline.add_scan(message, monotonic())
        except ValueError as error:
            self._health.refuse(f"refused a scan: {error}", monotonic())
            self._log.warn(f"refused a scan: {error}")
        else:
            self._outputs.edge(outcome.edge)
            placed = monotonic()
            self._outputs.scan(outcome)
            self._health.record(outcome, arrived, placed)
        self._report()

    def _fail(self, trace: str) -> None:
        self._health.refuse(f"internal error: {trace.splitlines()[-1]}", monotonic())
        self._log.error(trace)

    def _tick(self) -> None:
        self._follow(self._scans)
        if self._scans:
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
                missed=scans.input.missed,
                indexing=self._indexer.busy,
                reference_mode=self._pipeline.reference_mode,
                tf=self._pipeline.placement.summary,
                reference_refusal=self._reference_fault,
            )
            self._outputs.status(status, scans.input.topic)
        # Refusals have been logged already, and a short wait at the start is no news.
        overdue = status.level == Level.WARN and now > self._quiet_until
        if overdue if status.state == "waiting" else status.reason:
            self._log.warn(status.message)

    def _waiting_for(self, scans: Choice) -> str:
        if self._pipeline.reference_frame:
            return f"waiting for scans: {scans.input.explanation}"
        if self._indexer.busy:
            return "waiting for reference: it is being indexed"
        why = self._reference_fault or self._references.input.explanation
        return f"waiting for reference: {why}"
