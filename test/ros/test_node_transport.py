"""QoS, start order and load."""

import time

import numpy as np
import pytest
from layouts import LAYOUTS, cloud_message
from live import PERIOD, ROOM, SCAN, TRUTH, PointCloud2, bench, localiser, profile
from scenes import assert_near, room, seen_from
from sensor_msgs.msg import LaserScan

import icp_registration as icp
from icp_registration.ros import qos, sandbox

KINDS = [(True, False), (False, False), (True, True), (False, True)]


def test_scans_arrive_once_each_from_every_kind_of_publisher_in_turn():
    with localiser() as node:
        for reliable, latched in KINDS:
            node.source = node.publisher("source_cloud", profile(reliable, latched))
            node.listen(0.3)
            for _ in range(3):  # These span the change from one subscription to the next.
                assert_near(node.locate(), TRUTH, 0.02, 0.2)
                node.listen(0.4)
            node.node.destroy_publisher(node.source)
        assert node.count("received") == node.count("processed") == 12


def test_publishers_of_all_kinds_at_once_that_were_there_first():
    with bench() as node:
        sources = [
            node.node.create_publisher(PointCloud2, "source_cloud", profile(*k)) for k in KINDS
        ]
        node.start_node()
        node.give_reference()
        node.wait(lambda: sources[2].get_subscription_count() == 4, "one subscription a kind")
        node.listen(0.3)
        for node.source in sources:
            node.locate()
        node.listen(1.2)
        assert node.count("received") == 4


def test_silence_is_explained():
    with bench() as node:
        node.start_node(source_reliability="reliable")
        node.hear("waiting for reference: nothing publishes /reference_cloud")
        node.give_reference()
        node.hear("waiting for scans: nothing publishes /source_cloud")
        for kind, reliable, words in [
            (PointCloud2, False, "QoS mismatch: /source_cloud is published best effort"),
            (PointCloud2, True, "/source_cloud has a publisher, but it is silent"),
            (LaserScan, True, "/source_cloud has the type sensor_msgs/msg/LaserScan"),
        ]:
            publisher = node.node.create_publisher(kind, "source_cloud", profile(reliable))
            node.hear(words)
            node.node.destroy_publisher(publisher)
        node.wait(lambda: "has the type sensor_msgs/msg/LaserScan" in node.log(), "a log line")
        assert node.log().count("has the type") == 1


def test_a_latched_map_and_scan_from_before_the_node_started():
    with bench() as node:
        for topic, message in [
            ("source_cloud", cloud_message(SCAN, stamp=5)),
            ("reference_cloud", cloud_message(ROOM, "map")),
        ]:
            node.node.create_publisher(PointCloud2, topic, qos.LATCHED).publish(message)
        node.start_node()
        (edge,) = node.wait(lambda: node.edges, "TF")
        assert_near(edge.matrix(), TRUTH, 0.02, 0.2)
        previews = node.collect("reference_preview", qos.LATCHED)
        node.wait(lambda: previews, "the latched preview")
        assert previews[0].header.frame_id == "map" and 1000 < previews[0].width <= len(ROOM)
        assert node.count("received") == 1


def test_scans_keep_being_answered_while_a_large_map_is_indexed(tmp_path):
    # Scans wait a quarter of a second for an index, so this one has to take several times that.
    tiles = [(ROOM + np.array([20 * k, 0, 0])).astype(np.float32) for k in range(500)]
    icp.write_cloud(tmp_path / "map.ply", icp.Cloud(np.concatenate(tiles)))
    with localiser(downsample=False) as node:
        node.locate()
        node.start(sandbox.publish_command(tmp_path / "map.ply"))
        deadline = time.monotonic() + 120
        while node.count("references") < 2 and time.monotonic() < deadline:
            assert_near(node.locate(), TRUTH, 0.02, 0.2)
        assert node.count("references") == 2
        assert_near(node.locate(), TRUTH, 0.02, 0.2)
        meanwhile = [s for s in node.statuses if s["indexing"] == "True" and s["scan_stamp"]]
        assert len({s["scan_stamp"] for s in meanwhile}) > 1


def test_a_volatile_map_sent_once_after_the_scan_and_then_repeated():
    big = room(seed=0, count=300_000)
    with bench() as node:
        node.start_node()
        source = node.publisher("source_cloud")
        source.publish(cloud_message(SCAN, stamp=5))
        node.wait(lambda: node.count("received"), "the scan")
        references = node.publisher("reference_cloud")
        references.publish(cloud_message(big, "map"))
        assert_near(node.wait(lambda: node.poses, "a pose")[5], TRUTH, 0.02, 0.2)
        for _ in range(3):
            references.publish(cloud_message(big, "map", node.stamp()))
            node.listen(0.4)
        assert node.count("references") == 1
        node.node.destroy_publisher(references)
        node.publisher("reference_cloud", profile(reliable=False)).publish(
            cloud_message(ROOM, "map")
        )
        node.wait(lambda: node.count("references") == 2, "a best-effort map")


@pytest.mark.parametrize("reliable, count", [(True, 100), (False, 15)])
def test_large_clouds_arrive_when_reliable_and_gaps_are_reported_when_not(reliable, count):
    points = seen_from(TRUTH, room(seed=1, count=128 * 1024))
    large = cloud_message(points, layout=LAYOUTS["ouster"]._replace(width=1024))
    with localiser() as node:
        node.source = node.publisher("source_cloud", profile(reliable, depth=count + 1))
        node.listen(0.3)
        node.locate()
        for _ in range(count):
            large.header.stamp.sec, large.header.stamp.nanosec = divmod(node.stamp(), 10**9)
            due = time.monotonic() + 0.1
            node.source.publish(large)
            node.listen(due - time.monotonic())
        node.listen(0.5)
        last = node.stamp()
        node.source.publish(cloud_message(SCAN, stamp=last))  # Small, so that it shows the gap.
        node.wait(
            lambda: last in node.poses and node.statuses[-1]["scan_stamp"] == _text(last), "it"
        )
        assert node.count("received") + node.count("missed") == count + 2
        assert node.count("processed") + node.count("dropped") == node.count("received")
        assert not (reliable and node.count("missed"))


def test_under_overload_the_newest_scan_is_taken_and_the_rest_are_counted():
    slow = {"min_iterations": 60, "max_iterations": 60, "max_points": 20_000, "downsample": False}
    with localiser(**slow) as node:
        for _ in range(4):  # The first scan is slow, and would set a pace that is no overload.
            node.locate()
        interval = np.nanmin([float(status["time_ms"]) for status in node.statuses]) / 1000 / 5
        scan, sent, lags = cloud_message(SCAN), [], []
        for _ in range(100):
            sent.append(node.stamp())
            scan.header.stamp.sec, scan.header.stamp.nanosec = divmod(sent[-1], 10**9)
            node.source.publish(scan)
            node.listen(interval)
            lags.append((sent[-1] - max(node.poses)) // PERIOD)
        node.wait(lambda: node.statuses[-1]["scan_stamp"] == _text(sent[-1]), "the newest scan")
        assert node.count("dropped") > 0
        assert sum(map(node.count, ["processed", "dropped", "missed"])) == 104
        # Counted in scans, so that it holds on a busy machine: a queue would lag by all it holds.
        sent_per_result = 100 / (node.count("processed") - 4)
        assert np.median(lags[50:]) <= 2.5 * sent_per_result


def _text(stamp):
    return f"{stamp // 10**9}.{stamp % 10**9:09d}"
