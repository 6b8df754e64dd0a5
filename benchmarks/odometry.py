"""Odometry beside KISS-ICP: speed, accuracy and the whole command. Prints docs/replay.md's tables.

pip install -r benchmarks/requirements.txt
python benchmarks/odometry.py [speed] [accuracy] [command] [map]
"""

import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from cases import DATA, balm_poses, balm_scan, read, valid
from kiss_icp.config import KISSConfig
from kiss_icp.kiss_icp import KissICP
from rosbags.rosbag2 import StoragePlugin, Writer
from scipy.spatial import cKDTree
from tables import print_table

import icp_registration as icp
from icp_registration import simulation
from icp_registration.geometry import se3
from icp_registration.io import pointcloud2
from icp_registration.io.bags import codec
from icp_registration.tracking.messages import Messages

INDOOR_VOXELS = 1.0, 0.5
"""KISS-ICP's default is the first. In the simulated buildings it gets the better of the two."""
REPEATS = 3
OVERLAP_DISTANCE, ENOUGH_OVERLAP, WRONG = 0.5, 0.6, 0.5


def ours(scans, period=0.1):
    """The poses, with NaN where one is not accepted, and the seconds that they took."""
    tracker, started = icp.Tracker(), time.perf_counter()
    results = [tracker.update(scan, k * period) for k, scan in enumerate(scans)]
    seconds = time.perf_counter() - started
    return np.array([r.transform if r.accepted else r.transform * np.nan for r in results]), seconds


def kiss(scans, voxel=1.0):
    config = KISSConfig()
    config.data.deskew, config.mapping.voxel_size = False, voxel
    config.registration.max_num_threads = 1
    odometry, poses, seconds = KissICP(config), [], 0.0
    for scan in scans:
        doubles, started = scan.astype(np.float64), time.perf_counter()
        odometry.register_frame(doubles, np.empty(0))
        seconds += time.perf_counter() - started
        poses.append(odometry.last_pose)
    return np.array(poses), seconds


def kitti_scans():
    return [read(path).astype(np.float32) for path in sorted(DATA.glob("kitti_raw_154/*.laz"))]


def speed():
    scans = kitti_scans()
    ours(scans[:10])
    runs = [(ours(scans)[1], kiss(scans)[1]) for _ in range(REPEATS)]
    we, they = 1000 * np.median(runs, axis=0) / len(scans)
    row = "kitti_raw_154, one thread", f"{we:.1f} ms", f"{they:.1f} ms", f"{they / we:.1f}×"
    print_table(["Time for a scan", "This package", "KISS-ICP", "Ratio"], [row])


def accuracy():
    def rms(poses, truth):
        offsets = poses[:, :3, 3] - (se3.inverse(truth[0]) @ truth)[:, :3, 3]
        return np.sqrt(np.nanmean((offsets**2).sum(axis=1)))

    def row(name, scans, truth, period=0.1, voxels=(1.0,)):
        poses = ours(scans, period)[0]
        theirs = min(rms(kiss(scans, voxel)[0], truth) for voxel in voxels)
        return cells(name, poses, rms(poses, truth), theirs)

    def cells(name, poses, *errors):
        accepted = f"{np.isfinite(poses[:, 0, 0]).sum()} of {len(poses)}"
        print(f"measured: {name}, {accepted}, {np.round(errors, 4)} m", file=sys.stderr)
        return name, accepted, *(f"{100 * metres:,.1f} cm" for metres in errors)

    def drive(name, scene, metres_a_second, voxels, count=150):
        truth = np.array([scene.route(0.1 * k * metres_a_second) for k in range(count)])
        lidar = simulation.Lidar(noise=0.02)
        scans = [valid(lidar.scan(scene, pose, k).points) for k, pose in enumerate(truth)]
        title = f"Simulated {name}, {0.1 * count * metres_a_second:g} m, RMS"
        return row(title, scans, truth, voxels=voxels)

    def there_and_back():
        def gap(there, back):
            return np.linalg.norm((there[-1] @ back[-1])[:3, 3])

        scans = kitti_scans()
        there, back = ours(scans)[0], ours(scans[::-1])[0]
        theirs = gap(kiss(scans)[0], kiss(scans[::-1])[0])
        name = "kitti_raw_154 forwards and backwards, gap"
        return cells(name, np.concatenate([there, back]), gap(there, back), theirs)

    truth, _ = balm_poses()
    rows = [
        drive("street", simulation.street(7), 10, (1.0,)),
        drive("warehouse", simulation.warehouse(7), 4, INDOOR_VOXELS),
        drive("corridor", simulation.corridor(), 2, INDOOR_VOXELS),
        there_and_back(),
        row("balm_177, RMS", [balm_scan(k) for k in range(len(truth))], truth, 0.5),
    ]
    print_table(["Position error", "Accepted", "This package", "KISS-ICP"], rows)


def command():
    def seconds(*words):
        started = time.perf_counter()
        subprocess.run(words, cwd=folder, env=environment, check=True, capture_output=True)
        return time.perf_counter() - started

    environment = os.environ | {"PYTHONPATH": str(Path(icp.__file__).parents[1])}
    replay = sys.executable, "-m", "icp_registration", "replay", "bag", "--out=run", "--overwrite"
    pipeline = Path(sys.executable).with_name("kiss_icp_pipeline"), "bag"
    with tempfile.TemporaryDirectory() as folder:
        with Writer(Path(folder, "bag"), version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            topic = writer.add_connection("/points", codec.CLOUD, typestore=codec.typestore())
            for k, scan in enumerate(kitti_scans()):
                stamp, payload = 17 * 10**17 + k * 10**8, pointcloud2.encode(icp.Cloud(scan))
                message = Messages(codec.make).cloud(payload, "lidar", stamp)
                writer.write(topic, stamp, codec.encode(message))
        seconds(*replay)
        runs = [(seconds(*replay), seconds(*pipeline)) for _ in range(REPEATS)]
    we, they = np.median(runs, axis=0)
    row = "kitti_raw_154 as MCAP, default settings", f"{we:.1f} s", f"{they:.1f} s"
    print_table(
        ["Whole command", "`icp replay`", "`kiss_icp_pipeline`", "Ratio"],
        [(*row, f"{they / we:.1f}×")],
    )


def second_half_in_a_map_of_the_first():
    def replay(*flags):
        words = sys.executable, "-m", "icp_registration", "replay", DATA / "balm_177", "--rate=2"
        subprocess.run([*words, *flags], stdout=subprocess.DEVNULL)

    truth = se3.inverse(balm_poses()[0][0]) @ balm_poses()[0]
    half = len(truth) // 2
    with tempfile.TemporaryDirectory() as folder:
        merged = Path(folder, "map.pcd")
        replay(f"--end={half / 2}", f"--out={folder}/first", f"--save-map={merged}")
        replay(f"--start={half / 2}", f"--out={folder}/second", f"--reference={merged}")
        tree = cKDTree(icp.read_cloud(merged).points)
        with Path(folder, "second", "scans.csv").open() as file:
            scans = list(csv.DictReader(file))
    groups = {True: [], False: []}
    for k, scan in enumerate(scans, half):
        distances = tree.query(se3.apply(truth[k], balm_scan(k)[::10]))[0]
        position = [float(scan[axis] or "nan") for axis in "xyz"]
        enough = (distances < OVERLAP_DISTANCE).mean() >= ENOUGH_OVERLAP
        groups[bool(enough)].append(np.linalg.norm(position - truth[k, :3, 3]))
    rows = []
    for enough, errors in groups.items():
        accepted = [error for error in errors if np.isfinite(error)]
        sizes = [
            f"{100 * f(accepted):.0f} cm" if accepted else "" for f in (statistics.median, max)
        ]
        name = f"{ENOUGH_OVERLAP:.0%} or more" if enough else "Less"
        wrong = str(sum(error > WRONG for error in accepted))
        rows.append((name, f"{len(accepted)} of {len(errors)}", *sizes, wrong))
    print_table(
        ["Overlap with the map", "Accepted", "Median error", "Worst", f"Over {WRONG} m"], rows
    )


PARTS = {
    "speed": speed,
    "command": command,
    "accuracy": accuracy,
    "map": second_half_in_a_map_of_the_first,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
