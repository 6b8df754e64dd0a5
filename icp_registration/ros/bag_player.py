"""Playing a bag's scans, reference and TF on the node's topics, for `icp publish`."""

import contextlib
import time
import warnings
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan, PointCloud2
from tf2_msgs.msg import TFMessage

from icp_registration.io.bags import codec
from icp_registration.io.bags.part import Record
from icp_registration.io.bags.selection import Selection
from icp_registration.ros import messages, qos
from icp_registration.ros.player import POLL_SECONDS, await_delivery, await_subscriber
from icp_registration.ros.process import Interruption

_CLOCK_SECONDS = 0.01


def play_bag(
    node: Node,
    chosen: Selection,
    topic: str | None,
    speed: float,
    loop: bool,
    clock: bool,
    for_node: bool,
    interruption: Interruption,
) -> None:
    """It starts once something subscribes to the scans and, with `for_node`, the node is ready."""
    player = _Player(node, chosen, topic, clock, interruption)
    player.latch()
    await_subscriber(player.scans, f"{chosen.source.name} on", interruption)
    if for_node:
        _await_node(node, player.scans.topic_name, interruption)
    while player.play(speed) and loop:
        time.sleep(POLL_SECONDS)
        player.latch()
    await_delivery(player.scans, interruption)
    for gap in chosen.bag.gaps:
        warnings.warn(gap, stacklevel=1)


class _Player:
    """Messages go out as the bytes that were recorded, with their own stamps and frames."""

    def __init__(
        self,
        node: Node,
        chosen: Selection,
        topic: str | None,
        clock: bool,
        interruption: Interruption,
    ) -> None:
        self._chosen, self._interruption = chosen, interruption
        create = node.create_publisher
        if codec.type_of(chosen.source) == codec.CLOUD:
            self.scans = create(PointCloud2, topic or "source_cloud", qos.STREAM)
        else:
            self.scans = create(LaserScan, topic or "scan", qos.STREAM)
        self._publishers: dict[Any, Any] = {chosen.source: self.scans}
        if reference := chosen.reference:
            is_grid = codec.type_of(reference) == codec.GRID
            kind, name = (OccupancyGrid, "map") if is_grid else (PointCloud2, "reference_cloud")
            self._publishers[reference] = create(kind, name, qos.LATCHED)
        self._tf_static = create(TFMessage, "/tf_static", qos.LATCHED)
        for topics, publisher in (
            (chosen.tf, create(TFMessage, "/tf", qos.TF)),
            (chosen.tf_static, self._tf_static),
            (chosen.initial_poses, create(PoseWithCovarianceStamped, "initialpose", qos.STREAM)),
        ):
            self._publishers |= dict.fromkeys(topics, publisher)
        self._clock = create(Clock, "/clock", qos.STREAM) if clock else None
        self._ticked_at = 0.0

    def latch(self) -> None:
        """Publish what stands at the start."""
        self._mounts = self._chosen.standing_mounts()
        if self._mounts:
            self._tf_static.publish(bytes(codec.encode(self._mounts.message())))
        self._standing = self._chosen.standing_reference()
        if self._standing:
            self._publish(self._standing)

    def play(self, speed: float) -> bool:
        """Play it once. Returns whether there was anything to play and it got to the end."""
        chosen, started, played = self._chosen, time.monotonic(), False
        for record in chosen.bag.records(self._publishers, chosen.start, chosen.stop):
            offset = (record.time - chosen.start) / 1e9 / speed
            # After a slow read, carry on from now instead of catching up in a burst.
            started = max(started, time.monotonic() - offset - POLL_SECONDS)
            while not self._interruption.requested:
                elapsed = min(time.monotonic() - started, offset)
                self._tick(chosen.start + round(elapsed * speed * 1e9))
                if elapsed == offset:
                    break
                time.sleep(min(offset - elapsed, _CLOCK_SECONDS))
            if self._interruption.requested:
                return False
            if record != self._standing:
                self._publish(record)
            played = True
        return played

    def _tick(self, now: int) -> None:
        if self._clock and time.monotonic() - self._ticked_at >= _CLOCK_SECONDS:
            self._ticked_at = time.monotonic()
            self._clock.publish(Clock(clock=messages.time(now)))

    def _publish(self, record: Record) -> None:
        publisher = self._publishers[record.topic]
        try:
            if publisher is not self._tf_static:
                publisher.publish(bytes(codec.as_cdr(record)))
            elif self._mounts.add(codec.decode(record)):
                publisher.publish(bytes(codec.encode(self._mounts.message())))
        except ValueError as error:
            warnings.warn(f"skipped a message on {record.topic.name}: {error}", stacklevel=1)


def _await_node(node: Node, topic: str, interruption: Interruption) -> None:
    """RViz subscribes at once, but the node may still be compiling, or indexing a large map."""
    ready: list[Any] = []

    def hear(message: DiagnosticArray) -> None:
        ready.extend(
            status
            for status in message.status
            if status.hardware_id == topic and not status.message.startswith("waiting for ref")
        )

    subscription = node.create_subscription(DiagnosticArray, "/diagnostics", hear, qos.DIAGNOSTICS)
    with contextlib.ExitStack() as stack:
        executor = SingleThreadedExecutor()
        stack.callback(node.destroy_subscription, subscription)
        stack.callback(executor.shutdown)
        executor.add_node(node)
        while not ready and not interruption.requested:
            executor.spin_once(timeout_sec=POLL_SECONDS)
