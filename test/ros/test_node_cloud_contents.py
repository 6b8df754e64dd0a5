"""Layouts, no-returns and broken messages, all sent to one running node."""

import numpy as np
import pytest
from layouts import LAYOUTS, MALFORMATIONS, assert_other_bytes_equal, cloud_message, xyz_of
from live import PERIOD, SCAN, TRUTH, localiser
from scenes import assert_near, pose, room, seen_from

from icp_registration.geometry import se3
from icp_registration.tracking.headers import stamp_of

NO_RETURNS = {"nan": np.nan, "inf": np.inf, "-inf": -np.inf, "zero": 0.0}


@pytest.fixture(scope="module")
def node():
    with localiser(child_frame="lidar") as node:
        node.clouds = node.collect("aligned_cloud")
        yield node


def aligned(node, stamp):
    return node.wait(lambda: [c for c in node.clouds if stamp_of(c) == stamp], "the cloud")[0]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_pose_and_keeps_its_fields(node, layout):
    stamp = node.stamp()
    found = node.locate(stamp=stamp, layout=layout)
    assert_near(found, TRUTH, 0.02, 0.2)
    cloud, sent = aligned(node, stamp), cloud_message(SCAN, layout=layout)
    np.testing.assert_allclose(xyz_of(cloud, layout), se3.apply(found, SCAN), atol=1e-5)
    assert_other_bytes_equal(sent, cloud, layout)
    assert (cloud.fields, cloud.height, cloud.width) == (sent.fields, sent.height, sent.width)


@pytest.mark.parametrize(
    "values", [[v] for v in NO_RETURNS.values()] + [[np.nan, np.inf, 0.0]], ids=str
)
def test_no_returns_do_not_change_the_pose(node, values):
    clean, rng = node.locate(), np.random.default_rng(0)
    extra = round(len(SCAN) * 0.3 / (1 - 0.3 * len(values)))
    junk = np.repeat(values, extra)[:, None]
    points = np.insert(SCAN, rng.integers(0, len(SCAN), len(junk)), junk, axis=0)
    stamp = node.stamp()
    assert_near(node.locate(points, stamp=stamp), clean, 0.002, 0.02)
    assert node.count("no_returns") == len(junk)
    cloud = aligned(node, stamp)
    assert np.isnan(xyz_of(cloud)).all(axis=1).sum() == len(junk) and not cloud.is_dense


@pytest.mark.parametrize("value", NO_RETURNS.values(), ids=NO_RETURNS)
def test_a_scan_of_no_returns_gives_diagnostics_alone(node, value):
    stamp = node.stamp()
    status = node.ask(cloud_message(np.full_like(SCAN, value), stamp=stamp))
    assert status["state"] != "tracking" and status["reason"] and status["rmse"] == "nan"
    later = node.stamp()
    assert_near(node.locate(stamp=later), TRUTH, 0.02, 0.2)
    aligned(node, later)
    assert stamp not in {*node.poses, *map(stamp_of, node.clouds), *(e.stamp for e in node.edges)}


@pytest.mark.parametrize("words", MALFORMATIONS)
def test_a_malformed_scan_gets_one_warning_and_costs_no_state(node, words):
    message, refused = cloud_message(SCAN, stamp=node.stamp()), node.count("refused")
    MALFORMATIONS[words](message)
    for _ in range(3):
        node.ask(message)
    assert node.count("refused") == refused + 3
    assert_near(node.locate(), TRUTH, 0.02, 0.2)
    assert node.log().count(words) == 1 and words in node.statuses[-1]["scan_refusal"]


def test_a_malformed_reference_leaves_the_old_one_in_use(node):
    message = cloud_message(SCAN, "map")
    MALFORMATIONS["truncated"](message)
    node.references.publish(message)
    node.wait(lambda: "refused a reference on /reference_cloud" in node.log(), "a warning")
    assert_near(node.locate(), TRUTH, 0.02, 0.2)
    assert "truncated" in node.statuses[-1]["reference_refusal"]


def test_tiny_clouds_and_a_gap_in_a_moving_run(node):
    start, world = node.stamp(), room(seed=2)

    def truth(step):
        return TRUTH @ pose(x=0.1 * step, yaw=step)

    def scan(step, count=None):
        return seen_from(truth(step), world[:count])

    for step in range(5):
        node.locate(scan(step), stamp=start + step * PERIOD)
    for step, count in enumerate([0, 1, 2, 30], 5):
        status = node.ask(cloud_message(scan(step, count), stamp=start + step * PERIOD))
        assert status["scan_accepted"] == "False" and status["reason"], (
            f"{count} points were accepted"
        )
    for step in 9, 10, 40, 41:  # The gap of 3 s is 3 m and 30° long.
        assert_near(node.locate(scan(step), stamp=start + step * PERIOD), truth(step), 0.02, 0.2)
