import numpy as np
import pytest
from scenes import pose
from scipy.spatial import cKDTree

from icp_registration.geometry import se3
from icp_registration.geometry.cloud import returns
from icp_registration.simulation import Lidar, Scene, corridor, street, warehouse
from icp_registration.simulation.solids import Shape, Solid, pack

EXACT = Lidar(beams=16, columns=360, noise=0.0)


def scene_of(*solids):
    return Scene(pack(solids), lambda distance: pose(x=distance), 1.0)


@pytest.mark.parametrize(
    "solid, expected",
    [
        (Solid(Shape.BOX, (5, 0, 0), (2, 2, 2)), 4.0),
        (Solid(Shape.BOX, (5, 0, 0), (2, 4, 2), np.pi / 3), 5 - 2.0),
        (Solid(Shape.CYLINDER, (5, 0.6, 0), (2, 2, 2)), 5 - 0.8),
        (Solid(Shape.SPHERE, (5, 0, 0.6), (2, 2, 2)), 5 - 0.8),
        (Solid(Shape.SHELL, (1, 0, 0), (8, 2, 2)), 5.0),
        (Solid(Shape.BOX, (-5, 0, 0), (2, 2, 2)), np.nan),
        (Solid(Shape.CYLINDER, (5, 0, 2), (2, 2, 2)), np.nan),
        (Solid(Shape.BOX, (500, 0, 0), (2, 2, 2)), np.nan),
    ],
)
def test_a_ray_along_x_stops_at_the_first_surface(solid, expected):
    lidar = Lidar(beams=1, columns=1, lowest_degrees=0, highest_degrees=0, noise=0)
    x = lidar.scan(scene_of(solid), np.eye(4)).points[0, 0]
    np.testing.assert_allclose(x, expected, rtol=1e-6)


@pytest.mark.parametrize("scene", [warehouse(), street(length=20), corridor(heading=0.5)])
def test_scans_along_the_route_lie_on_the_map(scene):
    surfaces = cKDTree(scene.map(spacing=0.15), balanced_tree=False)
    for distance in np.linspace(0, scene.route_length, 7):
        points = EXACT.scan(scene, scene.route(distance)).points
        points = points[returns(points)]
        assert len(points) > 3000
        assert np.linalg.norm(points, axis=1).min() > 0.7, "the route grazes something"
        gaps, _ = surfaces.query(se3.apply(scene.route(distance), points))
        assert np.median(gaps) < 0.1 and gaps.max() < 0.6


def test_the_map_leaves_out_covered_surfaces():
    ground = Solid(Shape.SHELL, (0, 0, 0), (4, 4, 0))
    points = scene_of(ground, Solid(Shape.BOX, (0, 0, 0.5), (2, 2, 1))).map(spacing=0.02)
    assert len(points) == pytest.approx((16 + 4 * 2) / 0.02**2, rel=0.02)
    assert not ((np.abs(points[:, :2]).max(axis=1) < 0.999) & (points[:, 2] < 0.999)).any()


def test_each_point_of_a_sweep_belongs_to_the_pose_at_its_time():
    def pose_at(time):
        return pose(x=10 * time, yaw=60 * time)

    room = scene_of(Solid(Shape.SHELL, (0, 0, 0), (20, 20, 20)))
    cloud = EXACT.sweep(room, pose_at, start=0.2).select(slice(None, None, 37))
    placed = [
        se3.apply(pose_at(0.2 + float(time)), point[None])[0]
        for time, point in zip(cloud.fields["time"], cloud.points, strict=True)
    ]
    np.testing.assert_allclose(np.abs(placed).max(axis=1), 10, atol=1e-4)
    assert np.abs(se3.apply(pose_at(0.2), cloud.points)).max(axis=1).min() < 9.5


def test_the_warehouse_lap_is_smooth_and_closed():
    scene = warehouse()
    poses = np.array([scene.route(d) for d in np.linspace(0, scene.route_length, 1000)])
    np.testing.assert_allclose(poses[0], poses[-1], atol=1e-9)
    assert np.abs(np.diff(poses, axis=0)).max() < 0.08
