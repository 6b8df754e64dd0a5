"""Indexing a map of ten million points, and what a scan costs in it.

OMP_NUM_THREADS=1 python benchmarks/large_map.py
"""

import resource

import cases
import numpy as np
import small_gicp
from tables import print_table, timed, use_cores

import icp_registration as icp
from icp_registration import simulation

SCENE = simulation.street(0, 100)


def town(count):
    """Copies of a street, side by side."""
    tile = SCENE.map(0.25, 0.01).astype(np.float32)
    points = np.empty((count, 3), np.float32)
    for k, start in enumerate(range(0, count, len(tile))):
        points[start : start + len(tile)] = tile[: count - start] + np.float32(
            (230 * (k % 4), 70 * (k // 4), 0)
        )
    return points


def scan_time(reference):
    """The median over a drive, with each place seen for the first time."""
    lidar, tracker = simulation.Lidar(64, 2048), icp.Tracker(reference, SCENE.route(0))
    scans = (cases.valid(lidar.scan(SCENE, SCENE.route(k), k).points) for k in range(60))
    runs = [timed(tracker.update, scan, k / 10, repeats=1) for k, scan in enumerate(scans)]
    assert all(result.accepted for result, _ in runs)
    return np.median([ms for _, ms in runs])


def main():
    icp.warm_up()
    rows = {}
    for count in 1_000_000, 10_000_000:
        reference, ms = timed(icp.Reference, town(count), repeats=1)
        scan = scan_time(reference)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        rows[count] = reference.voxel_size, ms, f"{peak:.0f} MB", f"{scan:.1f} ms"
        del reference
    table = []
    for count, (voxel, ms, *rest) in rows.items():  # Last, so that its memory is not in our peak.
        theirs = timed(
            small_gicp.preprocess_points, town(count).astype(np.float64), voxel, repeats=1
        )[1]
        table.append(
            [
                f"{count:,}",
                f"{ms / 1e3:.2f} s",
                f"{theirs / 1e3:.2f} s",
                f"{theirs / ms:.1f}×",
                *rest,
            ]
        )
    print_table(
        ["Points", "Indexing", "small_gicp", "Speed-up", "Peak memory of the process", "A scan"],
        table,
    )


if __name__ == "__main__":
    use_cores(1)
    main()
