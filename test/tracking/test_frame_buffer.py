import numpy as np
import pytest
from scenes import pose

from icp_registration.tracking.frames import Edge, FrameBuffer, FrameError
from icp_registration.tracking.headers import SECOND

MOUNT, CAMERA = pose(0.3, 0, 1, yaw=90), pose(0, 0.2, 0.5, roll=-90)


def driving(seconds):
    return pose(x=2 * seconds, yaw=30 * seconds)


def robot(times):
    frames = FrameBuffer()
    frames.add(Edge.from_matrix("base", "lidar", 0, MOUNT), static=True)
    frames.add(Edge.from_matrix("base", "camera", 0, CAMERA), static=True)
    for time in times:
        frames.add(Edge.from_matrix("odom", "base", round(time * SECOND), driving(time)))
    return frames


@pytest.mark.parametrize("time", [1.0, 1.04, 1.5, 2.0, 2.2])
def test_poses_are_interpolated_and_briefly_extrapolated_in_any_arrival_order(time):
    frames, stamp = robot([1.5, 1.0, 2.0, 1.1, 1.9, 1.1]), round(time * SECOND)
    expected = driving(time) @ MOUNT
    np.testing.assert_allclose(frames.lookup("odom", "lidar", stamp), expected, atol=1e-9)
    back = frames.lookup("lidar", "odom", stamp)
    np.testing.assert_allclose(back, np.linalg.inv(expected), atol=1e-9)


def test_a_lookup_uses_only_the_edges_between_its_frames():
    found = robot([1.0]).lookup("camera", "lidar", 500 * SECOND)
    np.testing.assert_allclose(found, np.linalg.inv(CAMERA) @ MOUNT, atol=1e-12)


def test_extrapolation_does_not_amplify_the_noise_of_two_close_samples():
    frames = robot([1.0, 1.5, 1.999])
    frames.add(Edge.from_matrix("odom", "base", 2 * SECOND, pose(x=0.01) @ driving(2)))
    assert frames.lookup("odom", "base", round(2.2 * SECOND))[0, 3] == pytest.approx(4.4, abs=0.02)


def test_what_is_unknown_is_said():
    frames = robot([1.0, 2.0])
    with pytest.raises(FrameError, match=r"odom → base from 1.00 to 2.00 s, but not at 3.00"):
        frames.lookup("odom", "lidar", 3 * SECOND)
    with pytest.raises(FrameError, match="does not join map and lidar"):
        frames.lookup("map", "lidar", SECOND)


def test_old_history_is_forgotten_and_a_clock_jump_starts_anew():
    with pytest.raises(FrameError, match=r"from 20\.00 to 30\.00"):
        robot(range(31)).lookup("odom", "base", 5 * SECOND)
    with pytest.raises(FrameError, match=r"from 1\.00 to 2\.00"):
        robot([29, 30, 1, 2]).lookup("odom", "base", 30 * SECOND)


def test_the_latest_parent_counts_and_a_loop_ends():
    frames = robot([1.0])
    assert frames.ancestry("lidar") == ["lidar", "base", "odom"]
    frames.add(Edge.from_matrix("lidar", "base", SECOND, np.eye(4)))
    assert frames.ancestry("camera") == ["camera", "base", "lidar"]
    assert not frames.joined("odom", "lidar")


@pytest.mark.parametrize(
    "change",
    [{"parent": ""}, {"parent": "base"}, {"translation": (np.nan, 0, 0)}, {"quaternion": (0,) * 4}],
)
def test_a_bad_edge_is_refused_and_changes_nothing(change):
    frames = robot([1.0])
    with pytest.raises(ValueError, match="it must"):
        frames.add(Edge.from_matrix("odom", "base", SECOND, np.eye(4))._replace(**change))
    np.testing.assert_allclose(frames.lookup("odom", "base", SECOND), driving(1), atol=1e-12)
