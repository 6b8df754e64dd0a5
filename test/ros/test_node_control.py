"""Parameters, lifecycle, TF and signals."""

import signal
import subprocess

import pytest
from layouts import cloud_message
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from live import ROOM, SCAN, TRUTH, bench, localiser
from rcl_interfaces.srv import DescribeParameters
from rclpy.duration import Duration
from scenes import assert_near, pose, room
from tf2_msgs.msg import TFMessage

from icp_registration.geometry import se3
from icp_registration.ros import messages, qos, sandbox
from icp_registration.ros.parameters import SPECS
from icp_registration.tracking.frames import Edge


def test_parameters_are_described_checked_and_take_effect():
    with localiser(max_distance=2, voxel_sise=0.1) as node:
        assert "did you mean voxel_size?" in node.log()
        answer = node.call(DescribeParameters, "describe_parameters", names=list(SPECS))
        described = {descriptor.name: descriptor for descriptor in answer.descriptors}
        assert all(d.description and d.additional_constraints for d in described.values())
        assert described["max_iterations"].integer_range[0].from_value == 1
        assert described["transform_tolerance"].floating_point_range[0].to_value == 60
        assert "trace" not in described

        for values, words in [
            ({"method": "fastest"}, "method must be one of auto"),
            ({"voxel_size": -1.0}, "out of range"),
            ({"voxel_size": "big"}, "voxel_size must be a number above 0"),
            ({"max_iterations": 2.5}, "max_iterations must be an integer"),
            ({"max_iterations": None}, "cannot be deleted"),
            ({"initial_pose": [1.0, 2.0]}, "a list of 6 items"),
            ({"min_range": 5.0, "max_range": 1.0}, "must be below max_range"),
        ]:
            result = node.set(**values)
            assert not result.successful and words in result.reason
        node.locate()
        derived = node.statuses[-1]["voxel_size"]
        assert node.statuses[-1]["max_distance"] == "2"

        for number, (size, shown) in enumerate([(0.3, "0.3"), (0, derived)], 2):
            assert node.set(voxel_size=size, filters=["distance"], initial_pose=[]).successful
            node.wait(lambda n=number: node.count("references") == n, "a new index")
            assert_near(node.locate(), TRUTH, 0.03, 0.3)
            assert node.statuses[-1]["voxel_size"] == shown


@pytest.mark.parametrize("name, value", [("method", "fastest"), ("max_iterations", 0)])
def test_a_bad_value_at_the_start_ends_it_with_the_reason(name, value):
    with sandbox.private_domain():
        command = sandbox.node_command(**{name: value})
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and f"icp_node: {name} must be" in done.stderr


def test_a_manager_can_take_it_through_its_lifecycle():
    with bench() as node:

        def change(name, state):
            transition = Transition(id=getattr(Transition, f"TRANSITION_{name}"))
            assert node.call(ChangeState, "change_state", transition=transition).success
            assert node.call(GetState, "get_state").current_state.label == state

        node.start_node(autostart=False)
        assert node.call(GetState, "get_state").current_state.label == "unconfigured"
        assert not node.node.count_subscribers("reference_cloud")
        change("CONFIGURE", "inactive")
        node.publisher("reference_cloud").publish(cloud_message(ROOM, "map"))
        node.wait(lambda: "indexed a reference" in node.log(), "the map, sent once while inactive")
        assert not node.statuses
        for _ in range(2):
            change("ACTIVATE", "active")
            node.source = None
            assert_near(node.locate(), TRUTH, 0.02, 0.2)
            change("DEACTIVATE", "inactive")
            node.wait(lambda: not node.source.get_subscription_count(), "it to unsubscribe")
        change("CLEANUP", "unconfigured")
        change("CONFIGURE", "inactive")
        change("ACTIVATE", "active")
        node.hear("waiting for reference")
        change("ACTIVE_SHUTDOWN", "finalized")
        assert node.log().index("loaded in") < node.log().index("ready")


def test_it_ignores_its_own_edge_and_gives_way_to_a_robots_tree():
    mount, drift = pose(0.3, 0, 1.0, yaw=90), pose(0.2, 0.1, yaw=2)
    base = TRUTH @ se3.inverse(mount)
    with localiser() as node:
        moving = node.node.create_publisher(TFMessage, "/tf", qos.TF)
        node.locate()
        node.wait(lambda: node.edges, "the first edge")
        node.locate()
        node.wait(lambda: len(node.edges) == 2, "the second edge")
        assert [edge.child for edge in node.edges] == ["lidar"] * 2

        stamp = node.stamp()
        odometry = Edge.from_matrix("odom", "base_link", stamp, se3.inverse(drift) @ base)
        moving.publish(messages.transforms(odometry))
        fixed = node.node.create_publisher(TFMessage, "/tf_static", qos.TF_STATIC)
        fixed.publish(messages.transforms(Edge.from_matrix("base_link", "lidar", 0, mount)))
        node.wait(lambda: "withdrew map → lidar" in node.log(), "a warning")
        assert_near(node.locate(SCAN, stamp=stamp), base, 0.02, 0.2)
        (edge,) = node.wait(lambda: [e for e in node.edges if e.child == "odom"], "map → odom")
        assert edge.stamp == stamp + 500_000_000
        assert_near(edge.matrix(), drift, 0.02, 0.2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_it_compiles_ends_it_cleanly(number, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")  # The installed cache is for this processor.
    with bench() as node:
        process = node.start(sandbox.node_command())
        node.wait(lambda: "loading the engine" in node.log(), "it to start")
        node.listen(1)
        process.send_signal(number)
        assert process.wait(60) == 0 and "ready" not in node.log()


def test_a_scan_right_behind_a_new_reference_is_matched_against_that():
    with localiser() as node:
        node.locate()
        for step in range(1, 6):
            moved = pose(0.1 * step)
            dense = se3.apply(moved, room(count=100_000))
            node.references.publish(cloud_message(dense, "map"))
            # The two topics keep no order between them.
            assert node.references.wait_for_all_acked(Duration(seconds=10))
            node.listen(0.02)
            assert_near(node.locate(), moved @ TRUTH, 0.02, 0.2)
