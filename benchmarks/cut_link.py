"""The sensor and the node on two ends of a cable that is pulled out and put back.

    unshare --map-root-user --net .venv/bin/python benchmarks/cut_link.py

Each end is a network namespace with no other way out. It needs Linux, `ip` and `nsenter`.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from icp_registration.geometry.cloud import Cloud
from icp_registration.io import pointcloud2
from icp_registration.ros import messages, qos, sandbox
from icp_registration.ros.client import Client
from icp_registration.ros.process import ros_context
from icp_registration.simulation import Lidar, warehouse

CUTS = 6, 30
"""Seconds. DDS forgets a peer after 20, so the second cut needs a new discovery."""


def ip(words, inside=()):
    subprocess.run([*inside, "ip", *words.split()], check=True)


@contextlib.contextmanager
def far_end():
    """The words that run a command in a second namespace, joined to this one by `near`."""
    holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
    try:
        while Path(f"/proc/{holder.pid}/ns/net").samefile("/proc/self/ns/net"):
            time.sleep(0.05)
        inside = "nsenter", f"--net=/proc/{holder.pid}/ns/net"
        ip(f"link add name near type veth peer name far netns {holder.pid}")
        for number, (name, where) in enumerate([("near", ()), ("far", inside)], 1):
            ip(f"address add 192.0.2.{number}/24 dev {name}", where)
            ip(f"link set dev {name} up", where)
            ip("link set dev lo up", where)
        # Fast DDS looks once for interfaces that are running, which takes the kernel a moment.
        for name, where in ("near", ()), ("far", inside):
            while b"state UP" not in subprocess.check_output([*where, "ip", "link", "show", name]):
                time.sleep(0.05)
        yield inside
    finally:
        holder.kill()
        holder.wait()


def drive(client, log):
    scene = warehouse()
    the_map = messages.cloud(pointcloud2.encode(Cloud(scene.map(0.2))), "map", 0)
    scan = pointcloud2.encode(Lidar(16, 900).scan(scene, scene.route(0)))
    client.wait_for_node()
    client.publisher("reference_cloud", qos.LATCHED).publish(the_map)
    source = client.publisher("source_cloud")

    def seconds_until(condition):
        started = time.monotonic()
        while not condition():
            if time.monotonic() > started + 90:
                raise TimeoutError(log.read_text())
            source.publish(messages.cloud(scan, "lidar", time.time_ns()))
            client.listen(0.1)
        return time.monotonic() - started

    seconds_until(lambda: len(client.poses) > 20)
    for cut in CUTS:
        said, cut_at = len(log.read_text()), time.monotonic()
        ip("link set dev near down")
        noticed = seconds_until(lambda n=said: "waiting for scans" in log.read_text()[n:])
        seconds_until(lambda end=cut_at + cut: time.monotonic() > end)
        ip("link set dev near up")
        resumed = seconds_until(lambda now=time.time_ns(): max(client.poses) > now)  # noqa: B008
        print(f"cut for {cut} s: reported after {noticed:.1f} s, back {resumed:.1f} s after it")
        print(log.read_text()[said:], flush=True)


def main():
    if subprocess.check_output(["ip", "link", "show", "up"]):
        sys.exit("run this in a network namespace of its own, as its first lines say")
    # Shared memory would carry the messages past the cable.
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="SUBNET", FASTDDS_BUILTIN_TRANSPORTS="UDPv4")
    with (
        far_end() as inside,
        tempfile.NamedTemporaryFile() as log,
        ros_context([]),
        sandbox.running([*inside, *sandbox.node_command()], log) as node,
        contextlib.closing(Client(node)) as client,
    ):
        drive(client, Path(log.name))


if __name__ == "__main__":
    main()
