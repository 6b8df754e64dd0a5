"""Per-point times in every driver's way of writing them, and times that make no sense."""

import functools

import numpy as np
import pytest
from layouts import LAYOUTS, cloud_message, xyz_of
from rig import Rig, stamp
from scenes import assert_near, pose, pose_error

import icp_registration as icp
from icp_registration.geometry import se3
from icp_registration.simulation import Lidar, warehouse
from icp_registration.tracking.twists import deskewed, travelled, twist_between

SCENE, LIDAR = warehouse(), Lidar(32, 512)
EPOCH = 1_700_000_000
TURNING, RACING = (2.0, 0, 0, 0, 0, 1.0), (10.0, 0, 0, 0, 0, 0)

# Layout: field, its values for the seconds into the sweep, and when in the sweep the stamp is.
DRIVERS = {
    "velodyne": ("time", lambda t: t - 0.1, 0.1, "in s, relative"),
    "ouster": ("t", lambda t: np.round(t * 1e9), 0.0, "in ns, relative"),
    "livox": ("timestamp", lambda t: (EPOCH + t) * 1e9, 0.0, "in ns, absolute"),
    "hesai": ("timestamp", lambda t: EPOCH + t, 0.0, "in s, absolute"),
    "robosense_dense": ("timestamp", lambda t: EPOCH + t, 0.1, "in s, absolute"),
}


@functools.cache
def the_map():
    return SCENE.map(0.15, 0.005)


@pytest.fixture(scope="module")
def hall():
    return icp.Reference(the_map())


def pose_at(time, twist=TURNING):
    return SCENE.route(4) @ travelled(np.array(twist), time)


@functools.cache
def sweep(start=0.0, twist=TURNING):
    cloud = LIDAR.sweep(SCENE, functools.partial(pose_at, twist=twist), start)
    return cloud.points, cloud.fields["time"].astype(float)


def rig_at(start, **options):
    return Rig(the_map(), initial_pose=se3.to_xyz_rpy(start), **options)


def send(rig, points, layout, at, **columns):
    message = cloud_message(points, "lidar", stamp(at) + stamp(EPOCH), LAYOUTS[layout], **columns)
    return rig.send(message, 4)


def test_one_fast_sweep_gives_one_pose_in_every_layout_and_deskew_halves_the_error():
    (points, times), errors = sweep(), []
    for layout, (field, encode, when, words) in DRIVERS.items():
        outcome = send(rig_at(pose_at(0)), points, layout, when, **{field: encode(times)})
        assert f"field {field!r} {words}" in outcome.deskew
        errors.append(se3.inverse(pose_at(when)) @ outcome.pose.transform)
        aligned = xyz_of(outcome.aligned(), LAYOUTS[layout])
        truth = deskewed(icp.Cloud(points), np.float32(times), np.array(TURNING))
        gaps = np.linalg.norm(aligned - truth.transformed(pose_at(0)).points, axis=1)
        assert np.nanmean(gaps) < 0.03
    for error in errors:
        assert_near(error, errors[0], 0.005, 0.05)
    bent = send(rig_at(pose_at(0)), points, "bare", 0).result.transform
    assert pose_error(errors[0], np.eye(4))[0] < min(0.02, pose_error(bent, pose_at(0))[0] / 2)


@pytest.mark.parametrize("wheels", [False, True])
@pytest.mark.parametrize("layout", ["ouster", "velodyne"])
def test_at_speed_the_pose_is_that_of_the_stamp(layout, wheels):
    """Half a turn of the sensor, stamped at the sweep's start and then at its end."""
    (field, encode, when, _), rig = DRIVERS[layout], rig_at(pose_at(0, RACING))
    for start in np.arange(5) / 10:
        for time in (start + np.arange(4) * 0.05) if wheels else ():
            rig.tell("odom", "lidar", pose(5, yaw=40) @ pose_at(time, RACING), EPOCH + time)
        points, times = sweep(start, RACING)
        half = np.where((times < 0.05)[:, None], points, np.nan)
        outcome = send(rig, half, layout, start + when, **{field: encode(times)})
    assert outcome.prediction.startswith("odometry" if wheels else "constant")
    assert_near(outcome.pose.transform, pose_at(start + when, RACING), 0.04, 0.2)


@pytest.mark.parametrize("speed", [0.0, 0.3, 1.0, 2.0])
def test_a_first_sweep_is_right_within_its_covariance(hall, speed):
    route = SCENE.drive(speed)
    result = icp.Tracker(hall, route(3)).update(LIDAR.sweep(SCENE, route, 3), 3)
    error = se3.motion_between(route(3), result.transform)
    assert result.accepted and np.linalg.norm(error[:3]) < 0.01 + speed * LIDAR.period / 2
    assert error[:3] @ np.linalg.solve(result.covariance[:3, :3], error[:3]) < 5**2


@pytest.mark.parametrize("metres", [18, 24, 30])
def test_a_sensor_is_found_without_a_guess_while_it_drives_a_curve(hall, metres):
    route, tracker = SCENE.drive(2.0), icp.Tracker(hall)
    for time in metres / 2 + np.arange(12) / 10:
        result = tracker.update(LIDAR.sweep(SCENE, route, time), time)
        if result.accepted:
            assert_near(result.transform, route(time), 0.03, 0.3)
    assert result.accepted


def test_the_order_of_the_points_does_not_matter():
    points, times = sweep()
    order = np.random.default_rng(0).permutation(len(times))
    outcome = send(rig_at(pose_at(0)), points[order], "velodyne", 0, time=times[order])
    assert_near(outcome.pose.transform, pose_at(0), 0.02, 0.2)


def spoiled(times, value):
    return np.where(np.arange(len(times)) == 5000, value, times)


@pytest.mark.parametrize(
    "spoil, words",
    [
        (lambda t: 0 * t + 0.05, "the same value"),
        (lambda t: spoiled(t, 1000), "far from all others"),
        (lambda t: spoiled(t, np.nan), "not finite"),
        (lambda t: t * 20, "no sweep's length"),
        (lambda t: t + 2e5, "too coarse"),
    ],
)
def test_senseless_times_turn_deskew_off_with_one_warning(spoil, words):
    still = LIDAR.scan(SCENE, pose_at(0)).points
    rig = rig_at(pose_at(0))
    for time in 0, 0.1, 0.2:
        outcome = send(rig, still, "velodyne", time, time=spoil(sweep()[1]))
        assert_near(outcome.pose.transform, pose_at(0), 0.02, 0.2)
    assert outcome.deskew.startswith("off") and words in outcome.deskew
    assert rig.warnings == [f"deskew is {outcome.deskew}"]


@pytest.mark.parametrize(
    "options, words",
    [
        ({"time_field": "when", "time_unit": "us"}, "field 'when' in us, on another clock"),
        ({}, "off: the points carry no times"),
        ({"time_field": "other"}, "off: the cloud has no field 'other', only when"),
    ],
)
def test_the_field_and_its_unit_can_be_named(options, words):
    points, times = sweep()
    tracker = icp.Tracker(the_map(), pose_at(0), **options)
    result = tracker.update(icp.Cloud(points, fields={"when": 7e9 + times * 1e6}), EPOCH)
    assert tracker.sweep.note.startswith(words)
    assert (pose_error(result.transform, pose_at(0))[0] < 0.02) == ("time_unit" in options)


def test_deskew_agrees_with_moving_each_point_by_itself():
    rng = np.random.default_rng(0)
    points, times = rng.normal(0, 20, (50, 3)), np.float32(rng.uniform(-0.1, 0.1, 50))
    twist = np.array([9, -2, 1, 1, -2, 4.0])
    slow = [se3.apply(travelled(twist, t), p[None])[0] for p, t in zip(points, times, strict=True)]
    np.testing.assert_allclose(deskewed(icp.Cloud(points), times, twist).points, slow, atol=1e-4)
    start = pose(1, 2, 3, 10, 20, 30)
    np.testing.assert_allclose(twist_between(start, start @ travelled(twist, 0.3), 0.3), twist)


def test_a_cloud_cropped_to_the_end_of_its_sweep_keeps_its_times():
    points, times = sweep()
    late, tracker = times > 0.07, icp.Tracker()
    tracker.update(icp.Cloud(points[late], fields={"time": times[late]}), EPOCH)
    assert tracker.sweep.middle == pytest.approx(0.085, abs=0.002)
