import numpy as np
import pytest
from scenes import assert_near, on_boxes, pose, seen_from

import icp_registration as icp
from icp_registration import simulation
from icp_registration.geometry import se3


def test_the_map_stays_bounded_and_goes_along_with_the_sensor():
    scene, lidar = simulation.street(0, 200), simulation.Lidar(16, 360, max_range=40)
    tracker, sizes = icp.Tracker(initial=scene.route(0)), []
    for k in range(120):
        result = tracker.update(lidar.scan(scene, scene.route(1.5 * k), k), 0.1 * k)
        assert result.accepted, (k, result.reason)
        sizes.append(len(tracker.matches.pair.reference))
    assert_near(result.transform, scene.route(1.5 * 119), 0.5, 0.5)
    assert max(sizes) <= 5 * 16 * 360 + 1 and max(sizes[80:]) < 1.2 * max(sizes[:60])
    surface = tracker.matches.pair.reference
    assert (surface.points + surface.origin)[:, 0].min() > 60


CLOSET = [((-1.0, -0.8, -1.0), (1.2, 0.9, 1.1)), ((0.5, 0.3, -1.0), (1.2, 0.9, -0.2))]
HALL = [((-20.0, -14.0, -1.0), (25.0, 12.0, 7.0)), ((5.0, 3.0, -1.0), (9.0, 6.0, 3.0))]


def through_a_door(shares, **options):
    """The voxel sizes while each of these shares of the scan sees the hall."""
    tracker, sizes, count = icp.Tracker(**options), [], 40_000
    for k, share in enumerate(shares):
        far = round(share * count)
        world = np.concatenate([on_boxes(CLOSET, count - far, k, 0.003), on_boxes(HALL, far, k)])
        result = tracker.update(seen_from(pose(0.01 * k), world), 0.1 * k)
        assert result.accepted, (k, result.reason)
        assert_near(result.transform, pose(0.01 * k), 0.05, 0.5)
        sizes.append(result.voxel_size)
    return sizes


def test_the_voxels_follow_the_scene_from_a_closet_to_a_hall_and_back():
    outwards = [0, 0, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 0.9, 1, 1]
    sizes = through_a_door(outwards + outwards[::-1])
    hall = through_a_door([1])[0]
    assert hall > 8 * sizes[0]
    assert 0.4 < sizes[len(outwards)] / hall < 2.5 and 0.4 < sizes[-1] / sizes[0] < 2.5


def test_a_given_voxel_size_holds():
    assert set(through_a_door([0, 0.005, 0.02, 0.05, 0.1], voxel_size=0.1)) == {0.1}


@pytest.mark.parametrize("look", ["intensity", "colors"])
@pytest.mark.parametrize("matched_against", ["local_map", "previous_scan"])
def test_coloured_odometry_follows_a_flat_painted_wall(look, matched_against):
    tracker = icp.Tracker(method="colored", odometry_reference=matched_against)
    for k in range(15):
        rng, truth = np.random.default_rng(k), pose(0.04 * k, 0.01 * k)
        points = rng.uniform((-1, -1, 1), (1, 1, 1.002), (12_000, 3))
        x, y, _ = se3.apply(truth, points).T
        shade = 0.5 + 0.25 * np.sin(7 * x) + 0.25 * np.sin(5 * y + 2 * x)
        values = shade if look == "intensity" else np.uint8(255 * shade)[:, None].repeat(3, axis=1)
        result = tracker.update(icp.Cloud(points, **{look: values}), 0.1 * k)
        assert result.accepted, (k, result.reason)
    assert_near(result.transform, truth, 0.02, 0.5)


def test_a_crop_keeps_the_vehicle_out_of_the_first_map():
    vehicle = on_boxes([((-0.3, -0.3, -0.3), (0.3, 0.3, -0.1))], 2000, 0)
    tracker = icp.Tracker(min_range=1.0)
    assert tracker.update(np.concatenate([on_boxes(HALL, 20_000, 0), vehicle]), 0.0).accepted
    surface = tracker.matches.pair.reference
    assert np.linalg.norm(surface.points + surface.origin, axis=1).min() > 0.9


def test_2d_odometry_starts_from_a_slightly_tilted_pose():
    start = pose(7, -9, 0.06, roll=0.4, pitch=-0.2, yaw=-88)
    tracker = icp.Tracker(initial=start)
    for k in range(10):
        walls = on_boxes(HALL, 30_000, k)
        outline = walls[(walls[:, 2] > 0) & (walls[:, 2] < 1.5)] * (1, 1, 0)
        result = tracker.update(seen_from(pose(0.1 * k, yaw=k), outline), 0.1 * k)
        assert result.accepted, (k, result.reason)
        assert_near(result.transform, start @ pose(0.1 * k, yaw=k), 0.03, 0.2)
