"""Steady motion. A twist is a linear and an angular velocity, both in the moving frame's axes."""

import dataclasses

import numpy as np

from icp_registration.arrays import Coordinates, Floats, Singles
from icp_registration.compiled import frozen, vectorised
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud


def travelled(twist: Floats, seconds: float) -> Floats:
    """`T_before_after` for a frame that keeps this twist, and so follows an arc."""
    motion = twist * seconds
    motion[:3] = _arc(motion[3:]) @ motion[:3]
    return se3.moved_by(np.eye(4), motion)


def twist_between(before: Floats, after: Floats, seconds: float) -> Floats:
    """The twist that takes one pose to another in this time."""
    motion = se3.motion_between(np.eye(4), se3.inverse(before) @ after)
    motion[:3] = np.linalg.solve(_arc(motion[3:]), motion[:3])
    return motion / seconds


def _arc(turn: Floats) -> Floats:
    """The mean rotation over a turn: the left Jacobian of SO(3)."""
    angle = max(float(np.sqrt(turn @ turn)), 1e-4)
    cross = -se3.about(turn)[:3, 3:]
    first, second = (1 - np.cos(angle)) / angle**2, (angle - np.sin(angle)) / angle**3
    return np.eye(3) + first * cross + second * cross @ cross


def deskewed(cloud: Cloud, offsets: Singles, twist: Floats) -> Cloud:
    """The cloud as seen at the instant from which `offsets` count. A NaN offset gives NaN."""
    points = _deskewed(frozen(cloud.points).reshape(-1), offsets, twist.astype(np.float32))
    return dataclasses.replace(cloud, points=points.reshape(-1, 3))


@vectorised
def _deskewed(xyz: Coordinates, offsets: Singles, twist: Singles) -> Coordinates:
    moved = np.empty(len(xyz), xyz.dtype)
    vx, vy, vz, wx, wy, wz = twist[0], twist[1], twist[2], twist[3], twist[4], twist[5]
    one, rate = np.float32(1), wx * wx + wy * wy + wz * wz
    for i in range(len(offsets)):
        t = offsets[i]
        # Series for the factors of Rodrigues' formula: good to 1e-4 over a whole radian.
        s = rate * t * t
        c = (
            t
            * t
            * t
            * np.float32(1 / 6)
            * (one - s * np.float32(1 / 20) * (one - s * np.float32(1 / 42)))
        )
        b = (
            t
            * t
            * np.float32(1 / 2)
            * (one - s * np.float32(1 / 12) * (one - s * np.float32(1 / 30)))
        )
        a = t - rate * c
        x, y, z = xyz[3 * i], xyz[3 * i + 1], xyz[3 * i + 2]
        # p + t·v + ω × (a·p + b·v + ω × (b·p + c·v))
        px, py, pz = b * x + c * vx, b * y + c * vy, b * z + c * vz
        qx = a * x + b * vx + wy * pz - wz * py
        qy = a * y + b * vy + wz * px - wx * pz
        qz = a * z + b * vz + wx * py - wy * px
        moved[3 * i] = x + t * vx + wy * qz - wz * qy
        moved[3 * i + 1] = y + t * vy + wz * qx - wx * qz
        moved[3 * i + 2] = z + t * vz + wx * qy - wy * qx
    return moved
