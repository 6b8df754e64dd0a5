"""`make demo`: the real node as its own process, fed by a simulated LiDAR or by two files."""

import argparse
import contextlib
import sys
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.io import pointcloud2
from icp_registration.io.files import read_cloud
from icp_registration.report.figures import before_after
from icp_registration.ros import messages, qos, sandbox
from icp_registration.ros.client import START_SECONDS, Client
from icp_registration.ros.process import ros_context
from icp_registration.simulation import Lidar, warehouse

SPEED = 2.5
GUESS_ERROR = (0.8, -0.6, 0.0, 0.0, 0.0, np.radians(10))


def main() -> int:
    parser = argparse.ArgumentParser(prog="make demo", description=__doc__)
    parser.add_argument("--source", help="a cloud file to align, instead of the simulation")
    parser.add_argument("--reference", help="the cloud file to align it to")
    parser.add_argument("--scans", type=int, default=120, help="length of the simulated drive")
    parser.add_argument("--picture", type=Path, default=Path("out/demo.png"))
    args = parser.parse_args()
    if bool(args.source) != bool(args.reference):
        parser.error("give both SOURCE and REFERENCE, or neither")
    try:
        with sandbox.private_domain(), ros_context([]), contextlib.closing(Client()) as client:
            if args.source:
                source, reference = (Path(p).expanduser() for p in (args.source, args.reference))
                accepted = align_files(client, source, reference, args.picture)
            else:
                accepted = drive(client, args.scans, args.picture)
    except (ValueError, OSError) as error:
        print(f"demo: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if accepted else 1


def drive(client: Client, scans: int, picture: Path) -> bool:
    """Localise a simulated robot in a map of a warehouse. Returns whether it was never lost."""
    scene, lidar = warehouse(), Lidar()
    the_map, pose_at = Cloud(scene.map(spacing=0.08, noise=0.005)), scene.drive(SPEED)
    guess = pose_at(0) @ se3.from_xyz_rpy(GUESS_ERROR)
    lidar.scan(scene, guess)  # Compiles the ray caster, before there is a node to keep waiting.
    errors, times = [], []
    command = sandbox.node_command(initial_pose=se3.to_xyz_rpy(guess).round(6).tolist())
    with sandbox.running(command) as node:
        client.watched.append(node)
        client.wait_for_node()
        references = client.publisher("reference_cloud", qos.LATCHED)
        references.publish(messages.cloud(pointcloud2.encode(the_map), "map", time.time_ns()))
        source = client.publisher("source_cloud")
        client.wait(lambda: client.count("references"), "the map to be indexed", START_SECONDS)
        print(f"\nDriving at {SPEED:g} m/s through a warehouse, from a guess 1 m and 10° off.")
        print("scan  state     fitness  rmse [cm]  time [ms]  true error [cm]     [°]")
        start = time.time_ns()
        for index in range(scans):
            due, truth = time.monotonic() + lidar.period, pose_at(index * lidar.period)
            scan, stamp = lidar.scan(scene, truth, index), start + round(index * lidar.period * 1e9)
            source.publish(messages.cloud(pointcloud2.encode(Cloud(scan.points)), "lidar", stamp))
            status, found = _answer(client, index + 1)
            times.append(float(status["time_ms"]))
            verdict = status["reason"]
            if found is not None:
                error = se3.inverse(truth) @ found
                errors.append(100 * np.linalg.norm(error[:3, 3]))
                verdict = f"{errors[-1]:15.2f}  {np.degrees(se3.angle(error)):6.3f}"
                if len(errors) == 1:
                    walls = _walls(scan, truth), _walls(the_map, np.eye(4))
                    figure = before_after(*walls, found, guess)
            if index % 10 == 0 or found is None:
                fitness, rmse = float(status["fitness"]), 100 * float(status["rmse"])
                figures = f"{fitness:7.3f}  {rmse:9.1f}  {times[-1]:9.1f}"
                print(f"{index:4}  {status['state']:8}  {figures}  {verdict}", flush=True)
            client.listen(due - time.monotonic())
    print(f"\n{len(errors)} of {scans} scans accepted.")
    if errors:
        print(f"True error: {np.mean(errors):.2f} cm on average, {max(errors):.2f} cm at worst.")
        print(f"Median time for a scan of {len(scan):,} points: {np.median(times):.1f} ms.")
        _save(figure, picture)
    return len(errors) == scans


def align_files(client: Client, source: Path, reference: Path, picture: Path) -> bool:
    """Send two files to the node through `icp publish`. Returns whether it accepted the pose."""
    source_points, reference_points = read_cloud(source).points, read_cloud(reference).points
    with contextlib.ExitStack() as stack:

        def start(command: list[str]) -> None:
            client.watched.append(stack.enter_context(sandbox.running(command)))

        start(sandbox.node_command())
        client.wait_for_node()
        start(sandbox.publish_command(reference, "--topic=reference_cloud"))
        start(sandbox.publish_command(source, "--topic=source_cloud"))
        status, found = _answer(client, 1)
    print(f"\n{status['state']}: fitness {status['fitness']}, rmse {status['rmse']},", end=" ")
    print(f"{status['iterations']} iterations, {float(status['time_ms']):.1f} ms")
    if found is None:
        print(f"Not accepted: {status['reason']}")
        return False
    print("From the source into the reference's frame:")
    print(np.array2string(found, precision=6, suppress_small=True))
    _save(before_after(source_points, reference_points, found), picture)
    return True


def _answer(client: Client, number: int) -> tuple[dict[str, str], Floats | None]:
    """The status of the node's `number`th scan, and its pose if that was accepted."""

    def answered() -> bool:
        if "refused a" in client.statuses[-1]["reason"]:
            raise ValueError(client.statuses[-1]["reason"])
        return client.count("processed") >= number

    client.wait(answered, "the node's answer", START_SECONDS)
    status = client.statuses[-1]
    if status["scan_accepted"] == "False":
        return status, None
    client.wait(lambda: len(client.poses) == client.count("accepted"), "the pose")
    return status, client.poses[max(client.poses)]


def _walls(cloud: Cloud, T_map_cloud: Floats) -> Cloud:
    """Without the warehouse's floor and roof, which would hide the rest in a picture."""
    height = cloud.transformed(T_map_cloud).points[:, 2]
    return cloud.select((height > 0.1) & (height < 6.9))


def _save(figure: Figure, picture: Path) -> None:
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"Before and after: {picture}")


if __name__ == "__main__":
    sys.exit(main())
