"""Pairs made to fool a verdict: little overlap, clutter, bare ground, repeats and near symmetry."""

import dataclasses
import functools
import gzip

import cases
import numpy as np
from cases import Case

from icp_registration.geometry import se3
from icp_registration.simulation.scenes import Scene
from icp_registration.simulation.solids import Shape, Solid, pack


def with_overlap(case, share, seed):
    """Cut both clouds, so that only `share` of the source has a counterpart."""
    moved = se3.apply(case.truth, case.source)
    thinned = cases.icp.voxel_downsample(moved, 2 * case.voxel).points
    direction = np.linalg.eigh(np.cov(thinned.T))[1][:, 2 - seed % 2] * (-1) ** (seed // 2)
    low, high = np.quantile(thinned @ direction, [0.3, 0.3 + 0.7 * share])
    source = case.source[moved @ direction > low]
    return dataclasses.replace(
        case, source=source, reference=case.reference[case.reference @ direction < high]
    )


def with_clutter(case, share, seed):
    """Add the surfaces of small boxes to the source, as `share` of its voxels."""
    rng = np.random.default_rng(seed)
    thinned = cases.icp.voxel_downsample(case.source, case.voxel).points
    count = int(len(thinned) * share / (1 - share))
    side = case.voxel * (count / 40 / 6) ** 0.5
    centres = thinned[rng.integers(len(thinned), size=40)]
    centres += 0.25 * rng.random((40, 1)) * (thinned.mean(axis=0) - centres) + rng.normal(
        0, side / 2, (40, 3)
    )
    on_cube = rng.uniform(-0.5, 0.5, (3 * count, 3))
    on_cube[np.arange(3 * count), rng.integers(3, size=3 * count)] = rng.choice(
        [-0.5, 0.5], 3 * count
    )
    clutter = centres[rng.integers(40, size=3 * count)] + side * on_cube
    return dataclasses.replace(case, source=np.vstack([case.source, clutter]).astype(np.float32))


def _scene(solids):
    return Scene(pack(solids), lambda x: se3.from_xyz_rpy([x, 0.3, 1.3, 0, 0, 0.2]), 0)


def furnished_room(seed):
    """A box with three boxes in it. Turned half round, nine tenths of it still fit."""
    rng = np.random.default_rng(seed)
    size = rng.uniform((9, 6, 2.6), (14, 9, 3.4))
    solids = [Solid(Shape.SHELL, (0, 0, size[2] / 2), size)]
    for box in rng.uniform((0.7, 0.7, 0.6), (2, 1.5, 2), (3, 3)):
        solids.append(Solid(Shape.BOX, (*rng.uniform(-0.35, 0.35, 2) * size[:2], box[2] / 2), box))
    return _scene(solids)


def poles(seed):
    rng = np.random.default_rng(seed)
    places = rng.uniform(-18, 18, (45, 2))
    standing = [Solid(Shape.CYLINDER, (x, y, 2.5), (0.45, 0.45, 5)) for x, y in places]
    return _scene([Solid(Shape.SHELL, (0, 0, 0), (40, 40, 0)), *standing])


def shelves(period):
    """Equal shelves in a hall, whose end walls alone tell one place from the next."""
    rows = [
        Solid(Shape.BOX, (x, y, 1), (0.6, depth, 2))
        for x in np.arange(-9, 9, period)
        for y, depth in ((-3, 3), (2.5, 2))
    ]
    return _scene([Solid(Shape.SHELL, (1, 0, 2), (26, 11, 4)), *rows])


def sampled_twice(scene, spacing, voxel):
    truth = se3.from_xyz_rpy([0.4, -0.2, 1.0, 0.01, 0.02, 0.1])
    source = se3.apply(se3.inverse(truth), scene.map(spacing, 0.01, 1))
    return Case(source, scene.map(spacing, 0.01, 2), truth, voxel, exact=True)


@functools.cache
def intel_log():
    """The corrected poses of the Intel lab's log, and each scan's points in the sensor's frame."""
    poses, scans = [], []
    with gzip.open(cases.DATA / "intel_2d/intel-corrected.log.gz", "rt") as log:
        for words in (line.split() for line in log if line.startswith("FLASER")):
            count = int(words[1])
            ranges, (x, y, yaw) = np.split(np.array(words[2 : count + 5], float), [count])
            angles = np.radians(np.arange(count) - 90.0)
            points = np.column_stack([ranges * np.cos(angles), ranges * np.sin(angles), 0 * ranges])
            poses.append(se3.from_xyz_rpy([x, y, 0, 0, 0, yaw]))
            scans.append(points[ranges < 40])
    return poses, scans


def _of(name, change, share, seed):
    return lambda: change(cases.load(name), share, seed)


DEVELOPMENT = {
    "furnished room": lambda: sampled_twice(furnished_room(0), 0.12, 0.1),
    "scan of a room": lambda: dataclasses.replace(cases.simulated(furnished_room(1), 0), voxel=0.1),
    "poles": lambda: cases.simulated(poles(0), 0),
    "shelves": lambda: sampled_twice(shelves(2), 0.2, cases.STREET),
    "scan of shelves": lambda: cases.simulated(shelves(2), 0),
    "35% of small_gicp_pair": _of("small_gicp_pair", with_overlap, 0.35, 0),
    "35% of kitti_pair": _of("kitti_pair", with_overlap, 0.35, 2),
    "35% of room 1": _of("room 1 halves", with_overlap, 0.35, 0),
    "50% of bunny 45°": _of("bunny 45°", with_overlap, 0.5, 1),
    "cluttered small_gicp_pair": _of("small_gicp_pair", with_clutter, 0.4, 0),
    "cluttered kinect 0": _of("kinect 0 halves", with_clutter, 0.4, 1),
    "cluttered balm 41→map": _of("balm 41→map", with_clutter, 0.4, 2),
    "cluttered room": lambda: with_clutter(sampled_twice(furnished_room(2), 0.12, 0.1), 0.4, 3),
}
HELD_OUT = {
    "another room": lambda: sampled_twice(furnished_room(5), 0.1, 0.1),
    "other poles": lambda: cases.simulated(poles(1), 2, 2),
    "other shelves": lambda: cases.simulated(shelves(2.5), 1),
    "35% of ouster 2→0": _of("ouster 2→0", with_overlap, 0.35, 0),
    "35% of balm 140→135": _of("balm 140→135", with_overlap, 0.35, 2),
    "50% of kinect 2": _of("kinect 2 halves", with_overlap, 0.5, 0),
    "cluttered kitti_raw": _of("kitti_raw 108→100", with_clutter, 0.4, 4),
    "cluttered bunny 90°": _of("bunny 90° halves", with_clutter, 0.4, 5),
    "cluttered warehouse": _of("warehouse→map", with_clutter, 0.4, 6),
}
ALL = DEVELOPMENT | HELD_OUT
