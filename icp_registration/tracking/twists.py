"""Steady motion. A twist is a linear and an angular velocity, both in the moving frame's axes."""

import dataclasses

import numpy as np

from icp_registration.arrays import Coordinates, Floats, Singles
from icp_registration.compiled import compiled, frozen, vectorised
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud

_IDENTITY = np.eye(4)
_BLOCK = 256
_TERMS = tuple(np.float32(1 / divisor) for divisor in (6, 20, 42, 2, 12, 30))


def travelled(twist: Floats, seconds: float) -> Floats:
    """`T_before_after` for a frame that keeps this twist, and so follows an arc."""
    return se3.moved_by(_IDENTITY, _along_arc(twist * seconds, False))


def twist_between(before: Floats, after: Floats, seconds: float) -> Floats:
    """The twist that takes one pose to another in this time."""
    step = se3.inverse(before) @ after
    return _along_arc(np.concatenate([step[:3, 3], se3.rotation_vector(step)]), True) / seconds


@compiled
def _along_arc(motion: Floats, inverse: bool) -> Floats:
    """With its shift times the mean rotation over its turn: the left Jacobian of SO(3)."""
    x, y, z, wx, wy, wz = motion
    angle = max(np.sqrt(wx * wx + wy * wy + wz * wz), 1e-4)
    first, second = (1 - np.cos(angle)) / angle**2, (angle - np.sin(angle)) / angle**3
    if inverse:
        first, second = -0.5, (1 - angle / 2 / np.tan(angle / 2)) / angle**2
    u, v, w = wy * z - wz * y, wz * x - wx * z, wx * y - wy * x
    bent = motion.copy()
    bent[0] += first * u + second * (wy * w - wz * v)
    bent[1] += first * v + second * (wz * u - wx * w)
    bent[2] += first * w + second * (wx * v - wy * u)
    return bent


def deskewed(cloud: Cloud, offsets: Singles, twist: Floats) -> Cloud:
    """The cloud as seen at the instant from which `offsets` count. A NaN offset gives NaN."""
    points = _deskewed(frozen(cloud.points).reshape(-1), offsets, twist.astype(np.float32))
    return dataclasses.replace(cloud, points=points.reshape(-1, 3))


@vectorised
def _deskewed(xyz: Coordinates, offsets: Singles, twist: Singles) -> Coordinates:
    moved = np.empty(len(xyz), xyz.dtype)
    vx, vy, vz, wx, wy, wz = twist[0], twist[1], twist[2], twist[3], twist[4], twist[5]
    one, rate = np.float32(1), wx * wx + wy * wy + wz * wz
    # LLVM vectorises reads of interleaved coordinates but not writes, so those get their own loop.
    shifts = np.empty(3 * _BLOCK, np.float32)
    for start in range(0, len(offsets), _BLOCK):
        times, given, result = offsets[start : start + _BLOCK], xyz[3 * start :], moved[3 * start :]
        for i in range(min(len(times), _BLOCK)):
            t = times[i]
            # Series for the factors of Rodrigues' formula: good to 1e-4 over a whole radian.
            s = rate * t * t
            c = t * t * t * _TERMS[0] * (one - s * _TERMS[1] * (one - s * _TERMS[2]))
            b = t * t * _TERMS[3] * (one - s * _TERMS[4] * (one - s * _TERMS[5]))
            a = t - rate * c
            x, y, z = given[3 * i], given[3 * i + 1], given[3 * i + 2]
            # t·v + ω × (a·p + b·v + ω × (b·p + c·v))
            px, py, pz = b * x + c * vx, b * y + c * vy, b * z + c * vz
            qx = a * x + b * vx + wy * pz - wz * py
            qy = a * y + b * vy + wz * px - wx * pz
            qz = a * z + b * vz + wx * py - wy * px
            shifts[i] = t * vx + wy * qz - wz * qy
            shifts[_BLOCK + i] = t * vy + wz * qx - wx * qz
            shifts[2 * _BLOCK + i] = t * vz + wx * qy - wy * qx
        for i in range(len(times)):
            for axis in range(3):
                result[3 * i + axis] = given[3 * i + axis] + shifts[axis * _BLOCK + i]
    return moved
