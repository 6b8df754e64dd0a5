"""Short versions of the two long runs in benchmarks/."""

import live  # noqa: F401  Skips this file where there is no ROS.
import soak


def test_a_short_soak_accounts_for_every_scan(tmp_path):
    with (tmp_path / "log").open("w") as log:
        figures = soak.soak(200, seed=1, calm=5, log=log)
    assert soak.is_sound(figures), figures
    assert figures["refused"] and figures["accepted"] > 0.8 * figures["sent"], figures
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_the_turtlebot_is_localised_from_its_bag(data):
    """Through the pipeline, since what a busy machine drops would change the figure."""
    import turtlebot
    from rig import Rig

    (grid, cells), bag, outcomes = turtlebot.grid(), turtlebot.recorded(100), []
    rig = Rig(grid)
    for at, topic, message in turtlebot.after_odometry(bag):
        if topic == "/scan":
            outcomes.append(rig.send(message, (at - bag[0][0]) / 1e9))
        else:
            rig.pipeline.add_transforms(message, static=topic == "/tf_static")
    edges, accepted = [o.edge for o in outcomes if o.edge], sum(o.result.accepted for o in outcomes)
    figures = turtlebot.measured(bag, edges, cells, accepted)
    assert figures.near > 0.92 and figures.accepted > 0.95 * figures.scans
    assert figures.first < 30 and figures.longest_gap < 0.3
