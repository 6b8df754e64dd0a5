"""A running node is given a huge map file while scans come at 10 Hz.

    .venv/bin/python benchmarks/map_swap.py [MILLIONS_OF_POINTS]

It prints the longest wait between two of the node's transforms, and its peak memory. Linux only.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from soak import megabytes

import icp_registration as icp
from icp_registration.geometry import se3
from icp_registration.io import pointcloud2
from icp_registration.ros import messages, sandbox
from icp_registration.ros.client import Client
from icp_registration.ros.process import ros_context
from icp_registration.simulation import Lidar, warehouse


def main(millions=10):
    scene = warehouse()
    hall, start = scene.map(0.1, 0.01).astype(np.float32), scene.route(0)
    tiles = range(round(millions * 1e6 / len(hall)))
    site = np.concatenate([hall + np.float32([50 * (k % 5), 35 * (k // 5), 0]) for k in tiles])
    scan = pointcloud2.encode(Lidar().scan(scene, start))
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        icp.write_cloud(folder / "hall.pcd", hall)
        icp.write_cloud(folder / "site.pcd", site)
        stack.enter_context(sandbox.private_domain())
        stack.enter_context(ros_context([]))
        command = sandbox.node_command(
            reference_file=folder / "hall.pcd",
            initial_pose=se3.to_xyz_rpy(start).round(6).tolist(),
            child_frame="lidar",
        )
        node = stack.enter_context(sandbox.running(command))
        client = stack.enter_context(contextlib.closing(Client(node)))
        client.wait_for_node()
        source, heard = client.publisher("source_cloud"), []

        def drive(until):
            while not until():
                source.publish(messages.cloud(scan, "lidar", time.time_ns()))
                for _ in range(10):
                    client.listen(0.01)
                    heard.extend([time.monotonic()] * (len(client.edges) - len(heard)))

        drive(lambda: len(heard) > 10)
        client.set(reference_file=str(folder / "site.pcd"))
        drive(lambda: client.count("references") == 2)
        enough = client.count("received") + 30
        drive(lambda: client.count("received") > enough)
        print(
            f"{len(site):,} points: {client.count('accepted')} of {client.count('received')} scans"
            f" accepted, longest gap in TF {np.diff([*heard[10:], time.monotonic()]).max():.2f} s,"
            f" peak memory {megabytes(node, 'VmHWM')} MB"
        )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
