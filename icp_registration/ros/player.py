"""Publishing prepared clouds at a steady rate, for `icp publish`."""

import os
import time
from collections.abc import Callable, Iterable

from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from icp_registration.io.pointcloud2 import Payload
from icp_registration.ros import messages, qos
from icp_registration.ros.process import Interruption

_POLL_SECONDS = 0.1


def play(
    payloads: Iterable[Payload],
    topic: str,
    frame: str,
    rate: float,
    latch: bool,
    interruption: Interruption,
) -> None:
    """A latched topic is served until interrupted. Any other waits for its first subscriber."""

    def sleep_while(remaining: Callable[[], float]) -> None:
        while not interruption.requested and (seconds := remaining()) > 0:
            time.sleep(min(seconds, _POLL_SECONDS))

    node = Node(f"icp_publish_{os.getpid()}", start_parameter_services=False)
    try:
        publisher = node.create_publisher(PointCloud2, topic, qos.LATCHED if latch else qos.STREAM)
        waiting = "latched until Ctrl-C" if latch else "once something subscribes"
        print(f"Publishing on {publisher.topic_name} in frame {frame}, {waiting}", flush=True)
        sleep_while(lambda: 0 if latch or publisher.get_subscription_count() else _POLL_SECONDS)
        due = time.monotonic()
        for payload in payloads:
            sleep_while(lambda: due - time.monotonic())  # noqa: B023
            if interruption.requested:
                return
            publisher.publish(messages.cloud(payload, frame, node.get_clock().now().nanoseconds))
            # After a slow read, carry on from now instead of catching up in a burst.
            due = max(due + 1 / rate, time.monotonic() + 0.5 / rate)
        sleep_while(lambda: _POLL_SECONDS if latch else 0)
        if not interruption.requested:
            publisher.wait_for_all_acked(Duration(seconds=5))
    except InvalidTopicNameException as error:
        raise ValueError(f"{topic!r} is not a topic name: {str(error).splitlines()[0]}") from None
    finally:
        node.destroy_node()
