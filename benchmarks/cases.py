"""Pairs of clouds with a known transform, and how far a result is from it."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import icp_registration as icp
from icp_registration import simulation
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import returns

DATA = Path(os.environ.get("ICP_TEST_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
STREET, ROOM, FIGURE = 0.25, 0.04, 0.002
"""The voxel sizes that a careful user would choose."""


@dataclass(frozen=True, eq=False)
class Case:
    source: np.ndarray
    reference: np.ndarray
    truth: np.ndarray
    voxel: float
    exact: bool
    """The truth is known by construction, and is not another program's estimate."""

    @functools.cached_property
    def sample(self):
        return self.source[:: len(self.source) // 2000 + 1].astype(np.float64)

    def error(self, transform):
        """The RMS displacement of the source's points from the truth, in voxels."""
        offsets = se3.apply(transform, self.sample) - se3.apply(self.truth, self.sample)
        return np.sqrt((offsets**2).sum(axis=1).mean()) / self.voxel

    def start(self, rng, degrees, voxels):
        """The truth, turned about the source's middle and shifted, by up to these amounts."""
        axis, direction = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
        turn = Rotation.from_rotvec(axis * np.radians(rng.uniform(0, degrees))).as_matrix()
        middle = se3.apply(self.truth, self.sample).mean(axis=0)
        shift = direction * rng.uniform(0, voxels) * self.voxel
        return se3.from_parts(turn, middle - turn @ middle + shift) @ self.truth


def valid(points):
    """Peers cannot take no-returns, so nobody gets them."""
    return np.ascontiguousarray(points[returns(points)])


def read(name):
    return valid(icp.read_cloud(DATA / name).points)


def kitti_poses(name):
    rows = np.loadtxt(DATA / name).reshape(-1, 3, 4)
    return np.array([se3.rigid(row) for row in rows])


@functools.cache
def balm_poses():
    """The poses of balm_177, and their times."""
    rows = np.loadtxt(DATA / "balm_177/alidarPose.csv", delimiter=",", usecols=range(4))
    rows = rows.reshape(-1, 4, 4)
    return np.array([se3.rigid(row) for row in rows]), rows[:, 3, 3]


def balm_scan(number):
    return read(f"balm_177/{number:06}.laz")


@functools.cache
def balm_map():
    poses, _ = balm_poses()
    return np.concatenate([se3.apply(poses[k], balm_scan(k)) for k in range(0, len(poses), 4)])


def ouster_frame(number):
    return valid(np.load(DATA / f"ouster_os1_128/frame_{number}.npz")["xyz"].reshape(-1, 3))


def split_rows(points, seed, kept=0.85):
    """Disjoint random halves of a scan's rows, each without its share of one end of the scene."""
    rng = np.random.default_rng(seed)
    rows = np.sort(np.unique(points, axis=0, return_index=True)[1])
    centred = points[rows] - points[rows].mean(axis=0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, 2 - seed % 2]
    low, high = np.quantile(along, [1 - kept, kept])
    half = rng.random(len(rows)) < 0.5
    return rows[half & (along > low)], rows[~half & (along < high)]


def split(points, voxel, seed=0):
    """Two disjoint, partly overlapping parts of one scan, a known transform apart."""
    first, second = split_rows(points, seed)
    truth = se3.from_xyz_rpy([2 * voxel, -voxel, 0.5 * voxel, 0.02, -0.01, 0.04])
    source = se3.apply(se3.inverse(truth), points[first]).astype(np.float32)
    return Case(source, points[second], truth, voxel, exact=True)


def _given(folder, source, reference, truth, voxel):
    matrix = se3.rigid(np.loadtxt(DATA / folder / truth))
    return Case(read(f"{folder}/{source}"), read(f"{folder}/{reference}"), matrix, voxel, False)


def _between(scan, poses, first, second):
    truth = se3.inverse(poses[second]) @ poses[first]
    return Case(scan(first), scan(second), truth, STREET, exact=False)


def _kitti_raw(first, second):
    poses = kitti_poses("kitti_raw_154/poses_by_kiss_icp.txt")
    files = sorted(path.name for path in (DATA / "kitti_raw_154").glob("*.laz"))
    return _between(lambda k: read(f"kitti_raw_154/{files[k]}"), poses, first, second)


def _balm_to_map(number):
    return Case(balm_scan(number), balm_map(), balm_poses()[0][number], STREET, exact=False)


def _ouster_to_map():
    truth = kitti_poses("ouster_os1_128/poses.txt")[1]
    return Case(ouster_frame(1), read("ouster_os1_128/map.ply"), truth, STREET, exact=False)


def kinect_file(number):
    return sorted((DATA / "pcl_scans/kinect_rgb").glob("*.pcd"))[number]


def simulated(scene, at, apart=None, lidar=None, seed=0):
    """A scan against one taken `apart` metres earlier or, without that, against the map."""
    lidar = lidar or simulation.Lidar(noise=0.02)
    truth = scene.route(at)
    source = valid(lidar.scan(scene, truth, 2 * seed).points)
    if apart is None:
        return Case(source, scene.map(0.15, 0.01, seed), truth, STREET, exact=True)
    earlier = scene.route(at - apart)
    reference = valid(lidar.scan(scene, earlier, 2 * seed + 1).points)
    return Case(source, reference, se3.inverse(earlier) @ truth, STREET, exact=True)


_SPARSE = simulation.Lidar(16, 1800, -15, 15, noise=0.03)

# Name: (family, maker). Constants were chosen on DEVELOPMENT alone.
DEVELOPMENT: dict[str, tuple[str, Callable[[], Case]]] = {
    "small_gicp_pair": (
        "LiDAR pair",
        lambda: _given(
            "small_gicp_pair", "source.ply", "target.ply", "T_target_source.txt", STREET
        ),
    ),
    "kitti_pair": (
        "LiDAR pair",
        lambda: _given("kitti_pair", "000095.bin", "000094.bin", "T_000094_000095.txt", STREET),
    ),
    "balm 30→27": ("LiDAR pair", lambda: _between(balm_scan, balm_poses()[0], 30, 27)),
    "kitti halves": ("LiDAR pair", lambda: split(read("kitti_pair/000094.bin"), STREET)),
    "balm 41→map": ("scan to map", lambda: _balm_to_map(41)),
    "kinect 0 halves": ("Kinect, room", lambda: split(read(kinect_file(0)), ROOM)),
    "room 1 halves": ("Kinect, room", lambda: split(read("pcl_scans/room_scan1.pcd"), ROOM)),
    "bunny 45°": (
        "bunny",
        lambda: _given("bunny", "bun045.ply", "bun000.ply", "T_bun000_bun045.txt", FIGURE),
    ),
    "bunny 0° halves": ("bunny", lambda: split(read("bunny/bun000.ply"), FIGURE)),
    "warehouse pair": ("simulated", lambda: simulated(simulation.warehouse(0), 10, 2)),
    "street→map": ("simulated", lambda: simulated(simulation.street(0, 100), 40)),
    "street pair": ("simulated", lambda: simulated(simulation.street(1), 70, 4)),
}
HELD_OUT: dict[str, tuple[str, Callable[[], Case]]] = {
    "ouster 2→0": (
        "LiDAR pair",
        lambda: _between(ouster_frame, kitti_poses("ouster_os1_128/poses.txt"), 2, 0),
    ),
    "kitti_raw 108→100": ("LiDAR pair", lambda: _kitti_raw(108, 100)),
    "balm 140→135": ("LiDAR pair", lambda: _between(balm_scan, balm_poses()[0], 140, 135)),
    "car roof halves": ("LiDAR pair", lambda: split(read("three_lidars/top.pcd"), STREET, 1)),
    "balm 122→map": ("scan to map", lambda: _balm_to_map(122)),
    "ouster→map": ("scan to map", _ouster_to_map),
    "kinect 2 halves": ("Kinect, room", lambda: split(read(kinect_file(2)), ROOM, 1)),
    "room 2 halves": ("Kinect, room", lambda: split(read("pcl_scans/room_scan2.pcd"), ROOM, 1)),
    "bunny 90°": (
        "bunny",
        lambda: _given("bunny", "bun090.ply", "bun000.ply", "T_bun000_bun090.txt", FIGURE),
    ),
    "bunny 90° halves": ("bunny", lambda: split(read("bunny/bun090.ply"), FIGURE, 1)),
    "warehouse→map": ("simulated", lambda: simulated(simulation.warehouse(3), 45, None, _SPARSE)),
    "street, 16 beams": ("simulated", lambda: simulated(simulation.street(4), 120, 3, _SPARSE)),
}
ALL = DEVELOPMENT | HELD_OUT


@functools.cache
def load(name):
    return ALL[name][1]()
