"""Recorded bytes as messages. These types have the same fields in every ROS distribution."""

import array
import functools
from typing import Any

import numpy as np
import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from icp_registration.io.bags.part import Record, Topic, with_msg
from icp_registration.io.pointcloud2 import Message

CLOUD = "sensor_msgs/msg/PointCloud2"
LASER_SCAN = "sensor_msgs/msg/LaserScan"
GRID = "nav_msgs/msg/OccupancyGrid"
POSE = "geometry_msgs/msg/PoseWithCovarianceStamped"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
_RENAMED = {"tf/msg/tfMessage": TRANSFORMS}
_ENCODINGS = "cdr", "ros1"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@functools.cache
def typestore() -> Typestore:
    return get_typestore(Stores.ROS2_HUMBLE)


def type_of(topic: Topic) -> str:
    """The type that the topic's messages decode to. Empty if they are in a foreign encoding."""
    return _RENAMED.get(topic.type, topic.type) if topic.encoding in _ENCODINGS else ""


def as_cdr(record: Record) -> memoryview:
    """The message as ROS 2 sends it. A damaged one raises ValueError."""
    try:
        if record.topic.encoding == "ros1":
            return typestore().ros1_to_cdr(record.data, type_of(record.topic))
        # rosbag2 can compress each message, and says so only in metadata.yaml. CDR starts with 0.
        if record.data.startswith(_ZSTD_MAGIC):
            return memoryview(zstandard.ZstdDecompressor().decompressobj().decompress(record.data))
    except (SerdeError, zstandard.ZstdError) as error:
        raise ValueError(f"its bytes are damaged ({error})") from None
    return memoryview(record.data)


def decode(record: Record) -> Message:
    """A damaged message raises ValueError. Its arrays are views of the record's bytes."""
    try:
        return typestore().deserialize_cdr(as_cdr(record), type_of(record.topic))
    except (SerdeError, IndexError) as error:
        raise ValueError(f"its bytes are damaged ({error})") from None


def encode(message: Message) -> memoryview:
    return typestore().serialize_cdr(message, message.__msgtype__)


def make(type_name: str, **fields: Any) -> Message:
    """A message from its fields as rclpy takes them."""
    for name, value in fields.items():
        if isinstance(value, array.array):
            fields[name] = np.frombuffer(value, value.typecode)
        elif isinstance(value, bytes):
            (fields[name],) = value
    return typestore().types[with_msg(type_name)](**fields)
