"""A subscription that adapts to whatever QoS its publishers offer."""

import functools
import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

_HANDOVER_SECONDS = 1.0
"""A subscription outlasts its use by this long, while the one that replaces it connects."""


class _Kind(NamedTuple):
    reliable: bool
    latched: bool


def type_name(message_type: Any) -> str:
    return f"{message_type.__module__.split('.')[0]}/msg/{message_type.__name__}"


class Input:
    """Hands each message on `topic` to `deliver` once. Call `follow` a few times a second.

    No single subscription will do. A reliable one does not match a best-effort publisher, a
    best-effort one loses large clouds, and only a transient-local one gets a latched map but it
    does not match a volatile publisher. So there is one for each kind of publisher in the graph.
    """

    def __init__(
        self,
        node: Node,
        message_type: Any,
        topic: str,
        depth: int,
        reliability: str,
        deliver: Callable[[Any], None],
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self.missed = 0
        """Messages that were sent but never arrived. They are counted for a sole publisher."""
        self.explanation = ""
        """Why nothing may be arriving."""
        self._node, self._given_topic, self._depth, self._deliver = node, topic, depth, deliver
        self._type, self._type_name = message_type, type_name(message_type)
        self._subscriptions: dict[_Kind, Any] = {}
        self._wanted_at: dict[_Kind, float] = {}
        self._publishers: set[bytes] = set()
        self._delivered: deque[tuple[int, int | None]] = deque(maxlen=256)
        self._sequence: int | None = None
        self._last_kind: _Kind | None = None
        self._last_at = -math.inf
        self.follow(reliability)

    def follow(self, reliability: str) -> None:
        """Match the graph's publishers, as far as `reliability` (auto or a fixed one) allows."""
        endpoints = self._node.get_publishers_info_by_topic(self.topic)
        fitting = [endpoint for endpoint in endpoints if endpoint.topic_type == self._type_name]
        offered = {_kind_of(endpoint.qos_profile) for endpoint in fitting}
        publishers = {bytes(endpoint.endpoint_gid) for endpoint in fitting}
        if self._publishers - publishers or len(publishers) > 1:
            self._sequence = None
        self._publishers = publishers
        # With no publisher in sight, be ready for one that sends a single message at once.
        wanted = offered or {_Kind(True, False), _Kind(False, False)}
        if reliability != "auto":
            wanted = {kind._replace(reliable=reliability == "reliable") for kind in wanted}
        now = time.monotonic()
        for kind in sorted(wanted, reverse=True):
            self._wanted_at[kind] = now
            if kind not in self._subscriptions:
                self._subscriptions[kind] = self._subscribe(kind)
        for kind in list(self._subscriptions):
            if now - self._wanted_at[kind] > _HANDOVER_SECONDS:
                self._node.destroy_subscription(self._subscriptions.pop(kind))
        self.explanation = self._explain({e.topic_type for e in endpoints}, offered, reliability)

    def close(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.popitem()[1])

    def _subscribe(self, kind: _Kind) -> Any:
        profile = QoSProfile(depth=self._depth)
        if not kind.reliable:
            profile.reliability = ReliabilityPolicy.BEST_EFFORT
        if kind.latched:
            profile.durability = DurabilityPolicy.TRANSIENT_LOCAL
        # rclpy passes the message's details to a callback of two arguments, whatever its hints say.
        receive: Any = functools.partial(self._receive, kind)
        return self._node.create_subscription(
            self._type,
            self._given_topic,
            receive,
            profile,
            # A mismatch with one of these subscriptions is expected, and rclpy would warn of it.
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )

    def _receive(self, kind: _Kind, message: Any, info: dict[str, Any]) -> None:
        sent, sequence = info["source_timestamp"], info["publication_sequence_number"]
        now = time.monotonic()
        handing_over = kind != self._last_kind and now - self._last_at < _HANDOVER_SECONDS
        overtaken = handing_over and sent < self._delivered[-1][0]
        if overtaken or (sent, sequence) in self._delivered:
            return
        if sequence is not None and self._sequence is not None and len(self._publishers) == 1:
            self.missed += max(sequence - self._sequence - 1, 0)
        self._delivered.append((sent, sequence))
        self._sequence, self._last_kind, self._last_at = sequence, kind, now
        self._deliver(message)

    def _explain(self, types: set[str], offered: set[_Kind], reliability: str) -> str:
        if not types:
            return f"nothing publishes {self.topic}"
        if not offered:
            livox = any(name.endswith("/CustomMsg") for name in types)
            hint = "; set the Livox driver's xfer_format to 0" if livox else ""
            if "sensor_msgs/msg/LaserScan" in types:
                hint = "; remap scan to it instead"
            found = ", ".join(sorted(types))
            return f"{self.topic} has the type {found}, not {self._type_name}{hint}"
        reliable = any(kind.reliable for kind in offered)
        if reliability == "reliable" and not reliable:
            return (
                f"QoS mismatch: {self.topic} is published best effort, but the subscription's"
                " reliability is set to reliable"
            )
        if reliability == "best_effort" or not reliable:
            return (
                f"{self.topic} has a publisher, but nothing arrives: it is silent, or best effort"
                " is losing large clouds (see config/large_clouds_*.xml)"
            )
        silent = f"{self.topic} has a publisher, but it is silent"
        if self._delivered:
            return f"{silent}: it has stopped, or the link to it is down"
        if any(kind.latched for kind in offered):
            return silent
        return f"{silent}; it is not latched, so what it sent before this node started is gone"


def _kind_of(profile: QoSProfile) -> _Kind:
    return _Kind(
        reliable=profile.reliability == ReliabilityPolicy.RELIABLE,
        latched=profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
    )
