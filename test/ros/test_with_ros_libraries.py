"""Our messages as users' own nodes read them. These libraries come only with a full ROS 2."""

import numpy as np
import pytest
from layouts import LAYOUTS, cloud_message
from live import SCAN, TRUTH, localiser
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
        for stamp in 1, *np.cumsum(rng.integers(10**8, 10**9, 8)).tolist(), 9 * 10**9:
            edge = Edge.from_matrix(parent, child, stamp, pose(*rng.uniform(-60, 60, 6)))
            ours.add(edge)
            theirs.set_transform(messages.transforms(edge).transforms[0], "test")
    for target, source in ("odom", "camera"), ("lidar", "camera"), ("arm", "odom"):
        for stamp in rng.integers(10, 9 * 10**9, 20).tolist():
            found = theirs.lookup_transform(target, source, tf2_ros.Time(nanoseconds=stamp))
            expected = matrix_of(found.transform)
            np.testing.assert_allclose(ours.lookup(target, source, stamp), expected, atol=1e-6)
