"""Frames and stamps of messages. Stamps are whole nanoseconds, so that they are kept exactly."""

from icp_registration.io.pointcloud2 import Message

SECOND = 10**9
CLOCK_JUMP = SECOND
"""A stamp further back than this is from a clock that has jumped, not from a late message."""


def stamp_of(message: Message) -> int:
    return int(message.header.stamp.sec) * SECOND + int(message.header.stamp.nanosec)


def frame_name(frame_id: str) -> str:
    """The name as tf2 knows it, without the leading slash of ROS 1."""
    return frame_id.removeprefix("/")


def frame_of(message: Message) -> str:
    """The message's frame. A message without one raises ValueError."""
    if frame := frame_name(message.header.frame_id):
        return frame
    raise ValueError("its header.frame_id is empty")
