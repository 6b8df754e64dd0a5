"""The node's throughput and latency over real DDS, on scans of 48-byte points.

    python benchmarks/node.py [--ouster | --points 131072] [--rate 20] [--seconds 30]
                              [--aligned] [--best-effort] [--dds-profile] [-p NAME:=VALUE ...]

This process plays the driver, and then gives small_gicp the same scans at the same pace.
The exit status is 1 if any scan was not processed and accepted.
"""

import argparse
import contextlib
import os
import sys
import time
from pathlib import Path

import numpy as np
import peers
from cases import DATA, STREET, load, valid
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2
from tables import timed
from tf2_msgs.msg import TFMessage

from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.io import pointcloud2
from icp_registration.ros import messages, qos, sandbox
from icp_registration.ros.client import Client
from icp_registration.ros.process import ros_context
from icp_registration.simulation import Lidar, warehouse
from icp_registration.tracking.headers import stamp_of

PROFILE = Path(__file__).resolve().parents[1] / "config" / "large_clouds_fastdds2.xml"
DISTINCT_SCANS = 40


def ouster_sized(points, seconds):
    fields = {
        "t": (seconds * 1e9).astype(np.uint32),
        "other": np.zeros((len(points), 32), np.uint8),
    }
    return messages.cloud(pointcloud2.encode(Cloud(points, fields=fields)), "lidar", 0)


def simulated(points, rate):
    """A map, and poses with their sweeps, on a path that swings to and fro at up to 2 m/s."""
    scene, cycle = warehouse(), DISTINCT_SCANS / rate
    beams = 64 if points >= 32_768 else 16
    lidar, stream = Lidar(beams=beams, columns=points // beams, period=1 / rate), []

    def pose_at(seconds):
        return scene.route(cycle / np.pi * (1 - np.cos(2 * np.pi * seconds / cycle)))

    for index in range(DISTINCT_SCANS):
        sweep = lidar.sweep(scene, pose_at, index / rate, index)
        stream.append((pose_at(index / rate), ouster_sized(sweep.points, sweep.fields["time"])))
    return scene.map(0.08).astype(np.float64), stream


def recorded(rate):
    """The same for one real frame of an OS1-128, over and over."""
    case = load("ouster→map")
    points = np.load(DATA / "ouster_os1_128/frame_1.npz")["xyz"]
    seconds = np.tile(np.linspace(0, 1 / rate, points.shape[1]), len(points))
    message = ouster_sized(points.reshape(-1, 3).astype(np.float32), seconds)
    return case.reference.astype(np.float64), [(case.truth, message)] * DISTINCT_SCANS


def small_gicp_times(the_map, stream, method, rate):
    """Milliseconds from a decoded scan and its true pose to small_gicp's, with no deskew."""
    align, times = peers.small_gicp_peer(the_map, method, STREET, 4 * STREET, 30), []
    for pose, message in 3 * stream:
        points = valid(pointcloud2.decode(message).points).astype(np.float64)
        times.append(timed(align, points, pose, repeats=1)[1])
        time.sleep(max(1 / rate - times[-1] / 1000, 0))
    return times


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def show(name, milliseconds):
    if len(milliseconds):
        median, worst = np.percentile(milliseconds, [50, 99])
        print(f"{name:<42} median {median:6.1f} ms   99th percentile {worst:6.1f} ms")


def measure(client, node, the_map, stream, args):
    client.wait_for_node()
    latched = client.publisher("reference_cloud", qos.LATCHED)
    latched.publish(messages.cloud(pointcloud2.encode(Cloud(the_map)), "map", 0))
    client.wait(lambda: client.count("references"), "the map to be indexed")
    sent, to_tf, to_cloud = {}, {}, {}

    def age(ages, message):
        ages[stamp_of(message)] = 1000 * (time.monotonic() - sent[stamp_of(message)])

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
        (_, message), stamp = stream[index % len(stream)], round((1 + index / args.rate) * 1e9)
        message.header, sent[stamp] = messages.header("lidar", stamp), time.monotonic()
        source.publish(message)
        client.listen(start + (index + 1) / args.rate - time.monotonic())
    elapsed, busy = time.monotonic() - start, cpu_seconds(node) - busy_from
    client.listen(2)

    print(f"\nSent {count} scans of {message.width:,} points at {count / elapsed:.1f} Hz.")
    keys = "received", "missed", "dropped", "processed", "accepted"
    print(", ".join(f"{key} {client.count(key)}" for key in keys))
    results = {round(float(s["scan_stamp"]) * 1e9): s for s in client.statuses if s["scan_stamp"]}
    inside = {stamp: float(status["latency_ms"]) for stamp, status in results.items()}
    show("decoding, deskew and registration", [float(s["time_ms"]) for s in results.values()])
    show("callback to TF sent, in the node", list(inside.values()))
    show("driver's publish to TF received", list(to_tf.values()))
    show("of that, the transport's share", [to_tf[s] - inside[s] for s in to_tf.keys() & inside])
    show("driver's publish to aligned cloud received", list(to_cloud.values()))
    for method in "point_to_plane", "gicp":
        show(f"small_gicp's {method}, alone", small_gicp_times(the_map, stream, method, args.rate))
    print(
        f"The node used {busy / elapsed:.0%} of a core, and {(busy_from - idle_from) / 5:.1%} idle."
    )
    return client.count("accepted") == count


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ouster", action="store_true", help="send a real frame")
    parser.add_argument("--points", type=int, default=131_072)
    parser.add_argument("--rate", type=float, default=20.0)
    parser.add_argument("--seconds", type=float, default=30.0)
    parser.add_argument("--aligned", action="store_true", help="subscribe to aligned_cloud")
    parser.add_argument("--best-effort", action="store_true", help="publish best effort")
    parser.add_argument("--dds-profile", action="store_true", help=f"use Jazzy's {PROFILE.name}")
    parser.add_argument("-p", action="append", default=[], help="a parameter of the node")
    args = parser.parse_args()
    if args.dds_profile:
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(PROFILE)
    the_map, stream = recorded(args.rate) if args.ouster else simulated(args.points, args.rate)
    start = se3.to_xyz_rpy(stream[0][0]).round(6).tolist()
    command = sandbox.node_command(child_frame="lidar", initial_pose=start)
    command += [word for parameter in args.p for word in ("-p", parameter)]
    with (
        sandbox.private_domain(),
        ros_context([]),
        sandbox.running(command) as node,
        contextlib.closing(Client(node)) as client,
    ):
        return 0 if measure(client, node, the_map, stream, args) else 1


if __name__ == "__main__":
    sys.exit(main())
