import os
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT
from layouts import xyz_of
from live import ROOM, SCAN, TRUTH, PointCloud2, bench, profile
from scenes import assert_near

import icp_registration as icp
from icp_registration.ros import qos, sandbox


def write(path, points):
    icp.write_cloud(path, icp.Cloud(np.float32(points)))
    return path


def test_a_file_is_latched_for_late_subscribers(tmp_path):
    with bench() as client:
        client.start(sandbox.publish_command(write(tmp_path / "a map.pcd", ROOM)))
        client.wait(lambda: "Publishing" in client.log(), "it to start")
        client.listen(0.5)
        clouds = client.collect("reference_cloud", qos.LATCHED)
        (cloud,) = client.wait(lambda: clouds, "the cloud")
    assert cloud.header.frame_id == "map"
    np.testing.assert_array_equal(xyz_of(cloud), np.float32(ROOM))


def test_a_folder_plays_in_natural_order_past_a_bad_file(tmp_path):
    for number in 1, 2, 10:
        write(tmp_path / f"scan_{number}.ply", ROOM[:number])
    (tmp_path / "scan_3.ply").write_text("not a cloud")
    with bench() as client:
        flags = "--topic=/robot/points", "--frame=front lidar", "--rate=50"
        player = client.start(sandbox.publish_command(tmp_path, *flags))
        client.watched.remove(player)
        client.wait(lambda: "Publishing" in client.log(), "it to start")
        client.listen(0.5)
        clouds = []
        client.node.create_subscription(PointCloud2, "/robot/points", clouds.append, profile())
        client.wait(lambda: len(clouds) == 3, "three clouds")
        assert player.wait(30) == 2 and "scan_3.ply" in client.log()
    assert [(c.width, c.header.frame_id) for c in clouds] == [
        (n, "front lidar") for n in (1, 2, 10)
    ]


@pytest.mark.parametrize(
    "name, flag, words",
    [
        ("absent.ply", "--loop", "absent.ply"),
        ("empty", "--loop", "no cloud file"),
        ("a.ply", "--rate=0", "--rate must be"),
        ("a.ply", "--topic=a b", "not a topic name"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, name, flag, words):
    write(tmp_path / "a.ply", ROOM)
    (tmp_path / "empty").mkdir()
    with sandbox.private_domain():
        command = sandbox.publish_command(tmp_path / name, flag)
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and words in done.stderr and done.stderr.count("\n") == 1


def demo(*arguments):
    command = [sys.executable, "-m", "icp_registration.ros.demo", *arguments]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=600, check=True
    ).stdout


def test_the_demo_tracks_the_simulated_drive(tmp_path):
    output = demo("--scans=15", f"--picture={tmp_path}/new/demo.png")
    assert "15 of 15 scans accepted" in output
    assert float(re.search(r"([\d.]+) cm at worst", output)[1]) < 2
    assert (tmp_path / "new" / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_aligns_a_users_files(tmp_path):
    source, reference = write(tmp_path / "a b.ply", SCAN), write(tmp_path / "c.pcd", ROOM)
    output = demo(f"--source={source}", f"--reference={reference}", f"--picture={tmp_path}/d.png")
    printed = re.findall(r"-?\d+\.\d*", output[output.index("[[") : output.index("]]")])
    assert_near(np.array(printed, float).reshape(4, 4), TRUTH, 0.02, 0.2)
    assert (tmp_path / "d.png").exists()


def test_make_hands_file_names_over_untouched(tmp_path):
    """The recipe runs with a `python` that only prints its arguments."""
    (tmp_path / "python").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "python").chmod(0o755)
    name = '-a b\'s "$HOME" `c` $(d);.ply'
    command = ["make", "-s", "demo", "PACKAGE=", f"BIN={tmp_path}", f"SOURCE={name}", "REFERENCE=e"]
    output = subprocess.check_output(command, cwd=ROOT, text=True, env={"PATH": os.environ["PATH"]})
    assert output.splitlines()[2:] == [f"--source={name}", "--reference=e"]


def test_publishing_a_file_loads_no_bag_library(tmp_path):
    command = sandbox.publish_command(write(tmp_path / "map.pcd", ROOM))
    with bench() as client:
        client.start([command[0], "-X", "importtime", *command[1:]])
        client.wait(lambda: "Publishing" in client.log(), "it to start")
        assert "rclpy" in client.log()
        assert not re.search(r"\| +(rosbags|mcap|zstandard|lz4)\b", client.log())
