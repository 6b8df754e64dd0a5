"""Each whole-cloud function, file format and command on a small and a large input, beside a peer.

OMP_NUM_THREADS=1 python benchmarks/interfaces.py
"""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import open3d as o3d
import peers
import small_gicp
from tables import print_table, timed, use_cores

import icp_registration as icp
from icp_registration import simulation
from icp_registration.geometry import se3

SIZES = 5_000, 2_000_000
TRUTH = se3.from_xyz_rpy([0.3, -0.2, 0.05, 0, 0, 0.02])
ICP = [sys.executable, "-m", "icp_registration"]
PEER_SCRIPT = """
import sys, small_gicp
source, target = (small_gicp.read_ply(name).points() for name in sys.argv[1:3])
small_gicp.align(target, source, registration_type="PLANE_ICP", downsampling_resolution=0.25)
"""


def clouds(count):
    """Two samplings of a hall that no constant was chosen on."""
    hall = simulation.warehouse(21)
    spacing = 0.5 * (len(hall.map(0.5)) / count) ** 0.5
    source, reference = (hall.map(spacing, 0.01, seed) for seed in (1, 2))
    return se3.apply(se3.inverse(TRUTH), source).astype(np.float32), reference.astype(np.float32)


def functions(source, reference):
    """Rows of job, interface, peer, and a call of ours and of the peer. Each has its own type."""
    theirs, target = source.astype(np.float64), reference.astype(np.float64)
    cloud, other = peers.open3d_cloud(source), peers.open3d_cloud(reference)
    radius = 150 / len(source) ** 0.5
    for job, peer, *calls in (
        (
            "`register`, two raw clouds",
            "small_gicp",
            lambda: icp.register(source, reference, np.eye(4)),
            lambda: peers.small_gicp_peer(target, "point_to_plane", 0.25, 1, 30)(theirs, np.eye(4)),
        ),
        (
            "`voxel_downsample`",
            "small_gicp",
            lambda: icp.voxel_downsample(source, 0.25),
            lambda: small_gicp.voxelgrid_sampling(theirs, 0.25),
        ),
        (
            "`estimate_normals`",
            "small_gicp",
            lambda: icp.estimate_normals(source, 20),
            lambda: small_gicp.estimate_normals(small_gicp.PointCloud(theirs), num_neighbors=20),
        ),
        (
            "`remove_statistical_outliers`",
            "Open3D",
            lambda: icp.remove_statistical_outliers(source, 20, 2.0),
            lambda: cloud.remove_statistical_outlier(21, 2.0),  # It counts the point itself.
        ),
        (
            "`remove_radius_outliers`",
            "Open3D",
            lambda: icp.remove_radius_outliers(source, radius, 5),
            lambda: cloud.remove_radius_outlier(5, radius),
        ),
        (
            "`distances`",
            "Open3D",
            lambda: icp.distances(source, reference),
            lambda: cloud.compute_point_cloud_distance(other),
        ),
    ):
        yield job, "Python", peer, *calls


def files(points, folder):
    cloud = peers.open3d_cloud(points)
    for name, suffix, encoding in (
        ("binary PCD", "pcd", "binary"),
        ("binary PLY", "ply", "binary"),
        ("ASCII PCD", "pcd", "ascii"),
    ):
        path, text = folder / f"cloud.{suffix}", encoding == "ascii"
        yield (
            f"`write_cloud`, {name}",
            "Python",
            "Open3D",
            functools.partial(icp.write_cloud, path, points, encoding=encoding),
            functools.partial(
                o3d.io.write_point_cloud, folder / f"peer.{suffix}", cloud, "auto", text
            ),
        )
        readers = icp.read_cloud, o3d.io.read_point_cloud
        yield (
            f"`read_cloud`, {name}",
            "Python",
            "Open3D",
            *(functools.partial(r, path) for r in readers),
        )


def commands(source, reference, folder):
    def running(*words):
        return functools.partial(subprocess.run, words, check=True, stdout=subprocess.DEVNULL)

    pair = folder / "source.ply", folder / "reference.ply"
    for path, points in zip(pair, (source, reference), strict=True):
        icp.write_cloud(path, points)
    script = running(sys.executable, "-c", PEER_SCRIPT, *pair)
    yield "`icp align`", "command", "a small_gicp script", running(*ICP, "align", *pair), script
    report = running(*ICP, "align", *pair, "--report", folder / "report.html")
    yield "`icp align --report`", "command", "", report, None


def shown(milliseconds):
    return f"{milliseconds / 1e3:.2f} s" if milliseconds >= 1e3 else f"{milliseconds:.3g} ms"


def main():
    icp.warm_up()
    rows = {}
    for count in SIZES:
        source, reference = clouds(count)
        repeats = 5 if count < 100_000 else 2
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for *title, our_call, their_call in (
                *functions(source, reference),
                *files(source, folder),
                *commands(source, reference, folder),
            ):
                ours, ratio = timed(our_call, repeats=repeats)[1], ""
                if their_call:
                    ratio = f"{timed(their_call, repeats=repeats)[1] / ours:.1f}×"
                rows.setdefault(tuple(title), []).extend([shown(ours), ratio])
    sizes = [cell for count in SIZES for cell in (f"{count:,} points", "Speed-up")]
    print_table(["Job", "Through", "Peer", *sizes], [[*k, *row] for k, row in rows.items()])


if __name__ == "__main__":
    use_cores(1)
    main()
