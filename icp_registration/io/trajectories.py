"""Poses as lines of the two text formats that evaluation tools read."""

from icp_registration.arrays import Floats
from icp_registration.geometry import se3


def stamp_text(stamp: int) -> str:
    """Nanoseconds as seconds, digit for digit: a float would round today's stamps."""
    seconds, nanoseconds = divmod(abs(stamp), 10**9)
    return f"{'-' * (stamp < 0)}{seconds}.{nanoseconds:09d}"


def pose_cells(pose: Floats) -> list[str]:
    """x, y, z, qx, qy, qz and qw."""
    return [f"{value:.9f}" for value in (*pose[:3, 3], *se3.to_quaternion(pose))]


def tum_line(stamp: int, pose: Floats) -> str:
    return " ".join([stamp_text(stamp), *pose_cells(pose)]) + "\n"


def kitti_line(pose: Floats) -> str:
    """The matrix's first three rows."""
    return " ".join(f"{value:.9f}" for value in pose[:3].flat) + "\n"
