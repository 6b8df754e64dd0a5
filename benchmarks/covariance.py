"""How often the 95% region of `Result.covariance` holds the truth.

python benchmarks/covariance.py [--trials 40]
"""

import argparse

import cases
import hard_cases
import numpy as np
from scipy.stats import chi2
from tables import print_table

import icp_registration as icp
from icp_registration import simulation
from icp_registration.geometry import se3

NOISES = (0.005, 0.01, 0.03)


def squared_mahalanobis(result, truth):
    error = se3.motion_between(truth, result.transform)
    return error @ np.linalg.solve(result.covariance, error)


def sampled(scene_of, spacing):
    def make(seed, noise):
        scene, truth = scene_of(seed), se3.from_xyz_rpy([0.4, -0.2, 1, 0.01, 0.02, 0.1 * seed])
        source = se3.apply(se3.inverse(truth), scene.map(spacing, noise, 2 * seed))
        return cases.Case(source, scene.map(spacing, noise, 2 * seed + 1), truth, 0.1, True)

    return make


def scanned(scene_of, apart, beams):
    def make(seed, noise):
        lidar = simulation.Lidar(beams, 1024, noise=noise)
        return cases.simulated(scene_of(seed), 5 + 1.3 * seed % 40, apart, lidar, seed)

    return make


def bumps(seed, noise):
    """A smooth, curved surface, ten metres across."""
    rng = np.random.default_rng(seed)
    waves, phases = rng.normal(0, 1.2, (6, 2)), rng.uniform(0, 6, 6)
    clouds = []
    for count in 30_000, 15_000:
        xy = rng.uniform(-5, 5, (count, 2))
        points = np.column_stack([xy, 0.25 * np.sin(xy @ waves.T + phases).sum(axis=1)])
        clouds.append(points + rng.normal(0, noise, points.shape))
    return cases.Case(*clouds, np.eye(4), 0.1, True)


def boulder(seed, noise):
    """The top of a lumpy rock. Its curvature outweighs the noise, which is a tenth of the usual."""
    rng = np.random.default_rng(seed)
    waves, clouds = rng.normal(0, 2.5, (5, 3)), []
    for count in 30_000, 20_000:
        rays = rng.normal(size=(count, 3))
        rays[:, 2] = np.abs(rays[:, 2])
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        points = rays * (2 + 0.15 * np.sin(rays @ waves.T).sum(axis=1, keepdims=True))
        clouds.append(points + rng.normal(0, noise / 10, points.shape))
    return cases.Case(*clouds, np.eye(4), 0.05, True)


def short_street(seed):
    return simulation.street(seed, 50)


SIMULATED = {
    "room, sampled twice": sampled(hard_cases.furnished_room, 0.12),
    "warehouse, scan to scan": scanned(simulation.warehouse, 1, 32),
    "street, scan to map": scanned(short_street, None, 32),
    "curved surface": bumps,
    "boulder (held out)": boulder,
    "room, sparse (held out)": sampled(hard_cases.furnished_room, 0.35),
    "shelves, sampled twice (held out)": sampled(lambda _: hard_cases.shelves(2.5), 0.18),
    "warehouse, 16 beams to map (held out)": scanned(simulation.warehouse, None, 16),
    "street, 64 beams, scan to scan (held out)": scanned(short_street, 2, 64),
}
REAL = {
    "HDL-64E scan": ("kitti_pair/000095.bin", cases.STREET),
    "small_gicp scan": ("small_gicp_pair/target.ply", cases.STREET),
    "Kinect frame": (None, cases.ROOM),
    "room scan": ("pcl_scans/room_scan2.pcd", cases.ROOM),
    "bunny": ("bunny/bun045.ply", cases.FIGURE),
}


def row(name, pairs):
    rng, distances = np.random.default_rng(0), []
    for case in pairs:
        result = icp.register(case.source, case.reference, case.start(rng, 3, 2))
        if result.accepted:
            distances.append(squared_mahalanobis(result, case.truth))
    inside = np.array(distances) < chi2.ppf(0.95, 6)
    # Above 1, the errors are larger than the covariance says.
    ratio = np.sqrt(np.median(distances) / chi2.median(6))
    return [name, len(inside), f"{inside.mean():.0%}", f"{ratio:.2f}"], inside


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=42)
    seeds = range(parser.parse_args().trials)
    header = ["Accepted trials", "Truth inside", "Median error ÷ expected"]
    rows, pooled = [], []
    for name, make in SIMULATED.items():
        line, inside = row(name, (make(seed, NOISES[seed % 3]) for seed in seeds))
        rows.append(line)
        pooled += list(inside)
    print_table(
        ["Simulated", *header], [*rows, ["**All**", len(pooled), f"{np.mean(pooled):.1%}", ""]]
    )
    rows = []
    for name, (file, voxel) in REAL.items():
        points = cases.read(file or cases.kinect_file(1))
        rows.append(row(name, (cases.split(points, voxel, seed) for seed in seeds))[0])
    print_table(["Halves of a real scan", *header], rows)


if __name__ == "__main__":
    main()
