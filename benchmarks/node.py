"""The node's throughput and latency over real DDS, on simulated scans of 48-byte points.

    .venv/bin/python benchmarks/node.py [--points 131072] [--rate 20] [--seconds 30]
                                        [--aligned] [--best-effort] [--dds-profile]

This process plays the driver. The exit status is 1 if any scan was not processed and accepted.
"""

import argparse
import contextlib
import os
import sys
import time
from pathlib import Path

import numpy as np
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.io import pointcloud2
from icp_registration.ros import messages, qos, sandbox
from icp_registration.ros.client import Client
from icp_registration.ros.process import ros_context
from icp_registration.simulation import Lidar, warehouse
from icp_registration.tracking.headers import stamp_of

PROFILE = Path(__file__).resolve().parents[1] / "config" / "fastdds_large_clouds.xml"
DISTINCT_SCANS = 40


def scans(scene, points):
    """Messages in the size of Ouster's, on a path that swings 2 m to and fro without a jump."""
    lidar = Lidar(beams=64, columns=points // 64)
    for index in range(DISTINCT_SCANS):
        scan = lidar.scan(scene, scene.route(1 - np.cos(2 * np.pi * index / DISTINCT_SCANS)), index)
        padded = Cloud(scan.points, fields={"other": np.zeros((len(scan), 36), np.uint8)})
        yield messages.cloud(pointcloud2.encode(padded), "lidar", 0)


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def codec_times(message):
    """Milliseconds to decode a message and to build the aligned one, with no ICP and no DDS."""
    times = []
    for _ in range(30):
        start = time.perf_counter()
        cloud = pointcloud2.decode(message)
        decoded = time.perf_counter()
        messages.cloud(pointcloud2.transformed(message, cloud, np.eye(4)), "map", 0)
        times.append((decoded - start, time.perf_counter() - decoded))
    return 1000 * np.array(times).T


def show(name, milliseconds):
    if len(milliseconds):
        median, worst = np.percentile(milliseconds, [50, 99])
        print(f"{name:<42} median {median:6.1f} ms   99th percentile {worst:6.1f} ms")


def measure(client, node, scene, stream, args):
    client.wait_for_node()
    the_map = messages.cloud(pointcloud2.encode(Cloud(scene.map(0.08))), "map", 0)
    client.publisher("reference_cloud", qos.LATCHED).publish(the_map)
    client.wait(lambda: client.count("references"), "the map to be indexed")
    to_tf, to_cloud = [], []

    def age(ages, message):
        ages.append((time.time_ns() - stamp_of(message)) / 1e6)

    client.node.create_subscription(TFMessage, "/tf", lambda m: age(to_tf, m.transforms[0]), qos.TF)
    if args.aligned:
        client.node.create_subscription(PointCloud2, "aligned_cloud", lambda m: age(to_cloud, m), 5)
    reliability = ReliabilityPolicy.BEST_EFFORT if args.best_effort else ReliabilityPolicy.RELIABLE
    source = client.publisher("source_cloud", QoSProfile(depth=5, reliability=reliability))
    client.listen(2)
    idle_from = cpu_seconds(node)
    client.listen(5)
    busy_from, start, count = cpu_seconds(node), time.monotonic(), round(args.rate * args.seconds)
    for index in range(count):
        message = stream[index % len(stream)]
        message.header = messages.header("lidar", time.time_ns())
        source.publish(message)
        client.listen(start + (index + 1) / args.rate - time.monotonic())
    elapsed, busy = time.monotonic() - start, cpu_seconds(node) - busy_from
    client.listen(2)

    print(f"\nSent {count} scans of {stream[0].width:,} points at {count / elapsed:.1f} Hz.")
    keys = "received", "missed", "dropped", "processed", "accepted"
    print(", ".join(f"{key} {client.count(key)}" for key in keys))
    results = {s["scan_stamp"]: s for s in client.statuses if s["scan_stamp"]}.values()
    show("decoding and registration", [float(s["time_ms"]) for s in results])
    show("callback to last output, in the node", [float(s["latency_ms"]) for s in results])
    show("driver's publish to TF received", to_tf)
    show("driver's publish to aligned cloud received", to_cloud)
    for name, times in zip(["decoding", "building"], codec_times(stream[0]), strict=True):
        show(f"{name} a cloud, alone", times)
    print(
        f"The node used {busy / elapsed:.0%} of a core, and {(busy_from - idle_from) / 5:.1%} idle."
    )
    return client.count("accepted") == count


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=120_000)
    parser.add_argument("--rate", type=float, default=20.0)
    parser.add_argument("--seconds", type=float, default=30.0)
    parser.add_argument("--aligned", action="store_true", help="subscribe to aligned_cloud")
    parser.add_argument("--best-effort", action="store_true", help="publish best effort")
    parser.add_argument("--dds-profile", action="store_true", help=f"use {PROFILE.name}")
    args = parser.parse_args()
    if args.dds_profile:
        for name in "FASTRTPS", "FASTDDS":
            os.environ[f"{name}_DEFAULT_PROFILES_FILE"] = str(PROFILE)
    scene = warehouse()
    stream = list(scans(scene, args.points))
    start = se3.to_xyz_rpy(scene.route(0)).round(6).tolist()
    command = sandbox.node_command(child_frame="lidar", initial_pose=start)
    with (
        sandbox.private_domain(),
        ros_context([]),
        sandbox.running(command) as node,
        contextlib.closing(Client(node)) as client,
    ):
        return 0 if measure(client, node, scene, stream, args) else 1


if __name__ == "__main__":
    sys.exit(main())
