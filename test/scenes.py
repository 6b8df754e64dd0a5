"""Generated clouds with known poses, and how far a result is from the truth."""

import numpy as np

from icp_registration.geometry import se3

ROOM_BOXES = [
    ((-6.0, -4.0, 0.0), (6.0, 4.0, 3.0)),
    ((-4.5, -3.0, 0.0), (-2.5, -2.0, 1.0)),
    ((1.0, 1.0, 0.0), (2.0, 2.5, 2.0)),
    ((3.5, -2.5, 0.0), (4.3, -1.7, 0.6)),
]


def on_boxes(boxes, count, seed, noise=0.01):
    """Random points on the faces of axis-aligned boxes, each given by two corners."""
    rng = np.random.default_rng(seed)
    low, high = np.array(boxes, dtype=float).transpose(1, 0, 2)
    size = high - low
    areas = size[:, [1, 2, 0]] * size[:, [2, 0, 1]]
    box, axis = np.divmod(rng.choice(areas.size, count, p=areas.ravel() / areas.sum()), 3)
    share = rng.random((count, 3))
    share[np.arange(count), axis] = rng.integers(0, 2, count)
    return low[box] + share * size[box] + rng.normal(0, noise, (count, 3))


def room(seed=0, count=20_000, noise=0.01):
    """A 12 × 8 × 3 m room with three unequal boxes. Each seed samples it independently."""
    return on_boxes(ROOM_BOXES, count, seed, noise)


def pose(x=0.0, y=0.0, z=0.0, roll=0.0, pitch=0.0, yaw=0.0):
    """A transform from metres and degrees."""
    return se3.from_xyz_rpy([x, y, z, *np.radians([roll, pitch, yaw])])


def seen_from(T_world_sensor, points):
    """World points in the sensor's frame, so that registering them gives `T_world_sensor`."""
    return se3.apply(se3.inverse(T_world_sensor), points)


def pose_error(found, truth):
    """The distance in metres and the angle in degrees between two poses."""
    difference = se3.inverse(truth) @ found
    return np.linalg.norm(difference[:3, 3]), np.degrees(se3.angle(difference))


def assert_near(found, truth, metres, degrees):
    distance, angle = pose_error(found, truth)
    assert distance < metres and angle < degrees, f"off by {distance:.4g} m and {angle:.4g}°"


def assert_right_or_refused(result, truth, mode):
    """With the search on it must be right. Without, it may be wrong, but must say so."""
    if mode == "auto" or result.accepted:
        assert result.accepted, result.reason
        assert_near(result.transform, truth, 0.05, 0.5)
    else:
        assert result.reason and pose_error(result.transform, truth)[0] > 0.3
