"""The pipeline's plain data as rclpy's messages."""

from typing import Any

import builtin_interfaces.msg
import diagnostic_msgs.msg
import geometry_msgs.msg
import nav_msgs.msg
import sensor_msgs.msg
import std_msgs.msg
import tf2_msgs.msg

from icp_registration.io.pointcloud2 import Message
from icp_registration.tracking.messages import Messages

_PACKAGES = {
    package.__name__: package.msg
    for package in (
        builtin_interfaces,
        diagnostic_msgs,
        geometry_msgs,
        nav_msgs,
        sensor_msgs,
        std_msgs,
        tf2_msgs,
    )
}


def _make(type_name: str, **fields: Any) -> Message:
    package, name = type_name.split("/")
    data = fields.pop("data", None)
    message = getattr(_PACKAGES[package], name)(**fields)
    if data is not None:
        message.data = data  # The constructor would copy it.
    return message


_MESSAGES = Messages(_make)
time, header, cloud = _MESSAGES.time, _MESSAGES.header, _MESSAGES.cloud
transforms, diagnostics = _MESSAGES.transforms, _MESSAGES.diagnostics
bare_pose, pose, odometry = _MESSAGES.bare_pose, _MESSAGES.pose, _MESSAGES.odometry
