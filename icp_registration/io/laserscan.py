"""LaserScan messages to clouds. Any object with the message's attributes will do."""

import math

import numpy as np

from icp_registration.geometry.cloud import Cloud
from icp_registration.io.pointcloud2 import Message

RAY_TIME = "ray_time"


def is_laserscan(message: Message) -> bool:
    return hasattr(message, "ranges")


def decode(message: Message) -> Cloud:
    """One point for each ray, at z = 0, with NaN for a ray that measured nothing (REP 117).

    The field `ray_time` has the seconds after the stamp that `time_increment` gives. Deskew does
    not trust it by that name: see `tracking.ray_order`.
    """
    ranges = np.asarray(message.ranges, np.float32)
    first, step = message.angle_min, message.angle_increment
    if not math.isfinite(first + step) or (step == 0 and len(ranges) > 1):
        raise ValueError(f"its rays start at the angle {first:g} and are {step:g} apart")
    # Many drivers report a miss as 0 or as range_max itself, and a few leave the limits unset.
    farthest = message.range_max if message.range_max > 0 else np.inf
    measured = (ranges > 0) & (ranges < farthest) & ~(ranges < message.range_min)
    rays = np.arange(len(ranges))
    angles = first + step * rays
    directions = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(len(rays))])
    points = (directions * np.where(measured, ranges, np.nan)[:, None]).astype(np.float32)
    intensity = np.asarray(message.intensities, np.float32)
    times = {RAY_TIME: (rays * message.time_increment).astype(np.float32)}
    return Cloud(
        points,
        intensity=intensity if len(intensity) == len(ranges) else None,
        fields=times if message.time_increment else {},
    )
