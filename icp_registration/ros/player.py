"""Publishing prepared clouds at a steady rate, for `icp publish`."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator

from rclpy.duration import Duration
from rclpy.exceptions import InvalidNamespaceException, InvalidTopicNameException
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import PointCloud2

from icp_registration.io.pointcloud2 import Payload
from icp_registration.ros import messages, qos
from icp_registration.ros.process import Interruption

POLL_SECONDS = 0.1


def play(
    node: Node,
    payloads: Iterable[Payload],
    topic: str,
    frame: str,
    rate: float,
    latch: bool,
    interruption: Interruption,
) -> None:
    """A latched topic is served until interrupted. Any other waits for its first subscriber."""
    publisher = node.create_publisher(PointCloud2, topic, qos.LATCHED if latch else qos.STREAM)
    what = f"in frame {frame} on"
    if latch:
        print(f"Publishing {what} {publisher.topic_name}, latched, while this runs", flush=True)
    else:
        await_subscriber(publisher, what, interruption)
    due = time.monotonic()
    for payload in payloads:
        _sleep_while(lambda: due - time.monotonic(), interruption)  # noqa: B023
        if interruption.requested:
            return
        publisher.publish(messages.cloud(payload, frame, node.get_clock().now().nanoseconds))
        # After a slow read, carry on from now instead of catching up in a burst.
        due = max(due + 1 / rate, time.monotonic() + 0.5 / rate)
    _sleep_while(lambda: POLL_SECONDS if latch else 0, interruption)
    await_delivery(publisher, interruption)


@contextlib.contextmanager
def player_node(namespace: str) -> Iterator[Node]:
    """A bad namespace, or a bad topic name within, raises ValueError."""
    name = f"icp_publish_{os.getpid()}"
    try:
        node = Node(name, namespace=namespace, start_parameter_services=False)
    except InvalidNamespaceException:
        raise ValueError(f"{namespace!r} is not a namespace") from None
    try:
        yield node
    except InvalidTopicNameException as error:
        raise ValueError(f"not a topic name: {' '.join(str(error).split()).strip(' ^')}") from None
    finally:
        node.destroy_node()


def await_subscriber(publisher: Publisher, what: str, interruption: Interruption) -> None:
    print(f"Publishing {what} {publisher.topic_name}, once something subscribes", flush=True)
    _sleep_while(lambda: 0 if publisher.get_subscription_count() else POLL_SECONDS, interruption)


def await_delivery(publisher: Publisher, interruption: Interruption) -> None:
    if not interruption.requested:
        publisher.wait_for_all_acked(Duration(seconds=5))


def _sleep_while(remaining: Callable[[], float], interruption: Interruption) -> None:
    while not interruption.requested and (seconds := remaining()) > 0:
        time.sleep(min(seconds, POLL_SECONDS))
