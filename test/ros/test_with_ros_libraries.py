"""Our messages as users' own nodes read them. These libraries come only with a full ROS 2."""

import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT
from layouts import LAYOUTS, cloud_message
from live import SCAN, TRUTH, bench, localiser
from rig import BASE, DRIFT, NOTHING, Rig, stamp
from scenes import assert_near, pose

from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.io import pointcloud2
from icp_registration.ros import messages, qos
from icp_registration.tracking.frames import Edge, FrameBuffer

point_cloud2 = pytest.importorskip("sensor_msgs_py.point_cloud2")
tf_transformations = pytest.importorskip("tf_transformations")
tf2_ros = pytest.importorskip("tf2_ros")


def matrix_of(transform):
    t, q = transform.translation, transform.rotation
    rotation = tf_transformations.quaternion_matrix([q.x, q.y, q.z, q.w])
    return tf_transformations.translation_matrix([t.x, t.y, t.z]) @ rotation


def test_the_nodes_cloud_and_transform_as_they_read_them():
    points = SCAN.copy()
    points[:100] = 0
    with localiser(child_frame="lidar") as node:
        clouds = node.collect("aligned_cloud")
        sent = node.collect("/tf", qos.TF, tf2_ros.TFMessage)
        for layout in "ouster", "livox", "padded_rows":
            clouds.clear(), sent.clear()
            node.locate(points, layout=LAYOUTS[layout], intensity=np.arange(len(points)))
            node.wait(lambda: clouds and sent, "the cloud and TF")
            read = point_cloud2.read_points(clouds[0], skip_nans=True)
            transform = matrix_of(sent[0].transforms[0].transform)
            assert_near(transform, TRUTH, 0.02, 0.2)
            xyz = np.column_stack([read[name] for name in "xyz"])
            np.testing.assert_allclose(xyz, se3.apply(transform, points[100:]), atol=1e-5)
            np.testing.assert_array_equal(read["intensity"], np.arange(100, len(points)))


def test_clouds_pass_both_ways():
    points, header = np.float32(SCAN), cloud_message(SCAN).header
    theirs = point_cloud2.create_cloud_xyz32(header, points)
    np.testing.assert_array_equal(pointcloud2.decode(theirs).points, points)
    ours = messages.cloud(pointcloud2.encode(Cloud(points)), "lidar", 0)
    np.testing.assert_array_equal(point_cloud2.read_points_numpy(ours), points)


def test_quaternions_and_angles_follow_the_same_conventions():
    for values in np.random.default_rng(0).uniform(-np.pi, np.pi, (100, 6)):
        ours = se3.from_xyz_rpy(values)
        sent = messages.transforms(Edge.from_matrix("a", "b", 0, ours)).transforms[0]
        np.testing.assert_allclose(matrix_of(sent.transform), ours, atol=1e-12)
        theirs = tf_transformations.euler_matrix(*values[3:])
        np.testing.assert_allclose(theirs[:3, :3], ours[:3, :3], atol=1e-12)


def test_the_frame_buffer_agrees_with_tf2():
    rng, ours, theirs = np.random.default_rng(0), FrameBuffer(), tf2_ros.Buffer()
    for parent, child in ("odom", "base"), ("base", "arm"), ("arm", "camera"), ("base", "lidar"):
        for at in 1, *np.cumsum(rng.integers(10**8, 10**9, 8)).tolist(), 9 * 10**9:
            edge = Edge.from_matrix(parent, child, at, pose(*rng.uniform(-60, 60, 6)))
            ours.add(edge)
            theirs.set_transform(messages.transforms(edge).transforms[0], "test")
    for target, source in ("odom", "camera"), ("lidar", "camera"), ("arm", "odom"):
        for at in rng.integers(10, 9 * 10**9, 20).tolist():
            found = theirs.lookup_transform(target, source, tf2_ros.Time(nanoseconds=at))
            expected = matrix_of(found.transform)
            np.testing.assert_allclose(ours.lookup(target, source, at), expected, atol=1e-6)


def test_the_example_node_reads_the_true_pose():
    with bench() as node:
        node.start_node(child_frame="lidar")
        command = [sys.executable, ROOT / "examples" / "feed_and_read.py"]
        lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    x, true_x, yaw, true_yaw, floor = np.array(
        [re.findall(r"-?\d\.\d+", s) for s in lines], float
    ).T
    assert len(lines) == 5
    np.testing.assert_allclose([x, yaw, floor], [true_x, true_yaw, 0 * floor], atol=0.02)


def test_tf2_finds_the_robot_at_every_instant_between_scans():
    rig, frames = Rig(), tf2_ros.Buffer()
    for step in range(100):  # Odometry and lookups at 50 Hz, and scans at 10 Hz that are 0.2 s old.
        time = 4 + step / 50
        rig.drive(time)
        odometry = Edge.from_matrix("odom", "base_link", stamp(time), se3.inverse(DRIFT) @ BASE)
        edges = [odometry]
        if step % 5 == 0 and step >= 10:
            edges.append(rig.scan(time - 0.2, SCAN if step < 50 else NOTHING).edge)
        for transform in messages.transforms(*edges).transforms:
            frames.set_transform(transform, "test")
        if step >= 25:  # The first edge is dated ahead, and tf2 does not look before it.
            found = frames.lookup_transform(
                "map", "base_link", tf2_ros.Time(nanoseconds=stamp(time))
            )
            assert_near(matrix_of(found.transform), BASE, 0.02, 0.2)
