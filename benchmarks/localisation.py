"""The tracker on real recordings and in simulation, with default settings.

    .venv/bin/python benchmarks/localisation.py [balm intel recovery deskew calibration]

Each part prints its figures. The tests run shorter versions of the same functions.
"""

import sys
from dataclasses import dataclass
from types import SimpleNamespace

import cases
import numpy as np
from hard_cases import intel_log

import icp_registration as icp
from icp_registration import simulation
from icp_registration.geometry import se3
from icp_registration.io import pointcloud2
from icp_registration.options.node import PipelineOptions
from icp_registration.options.tracking import TrackerOptions
from icp_registration.tracking.pipeline import Pipeline
from icp_registration.tracking.twists import travelled

WRONG = 0.5
"""Metres by which an accepted pose must be off to count as wrong."""


def distance(first, second):
    return float(np.linalg.norm(first[:3, 3] - second[:3, 3]))


@dataclass
class Score:
    errors: np.ndarray
    """For each scan, NaN where it was not accepted."""

    @classmethod
    def of(cls, results, truths):
        pairs = zip(results, truths, strict=True)
        return cls(np.array([distance(r.transform, t) if r.accepted else np.nan for r, t in pairs]))

    @property
    def accepted(self):
        return float(np.mean(~np.isnan(self.errors)))

    @property
    def rms(self):
        return float(np.sqrt(np.nanmean(self.errors**2)))

    @property
    def worst(self):
        return float(np.nanmax(self.errors))

    def __str__(self):
        return (
            f"{self.accepted:.1%} of {len(self.errors)} accepted, RMS {100 * self.rms:.1f} cm,"
            f" worst {100 * self.worst:.1f} cm, {np.sum(self.errors > WRONG)} wrong"
        )


def balm(scans=177):
    """The scans that are not in the map, with no first guess and no odometry."""
    poses, times = cases.balm_poses()
    tracker, numbers = icp.Tracker(cases.balm_map()), [k for k in range(scans) if k % 4]
    return Score.of([tracker.update(cases.balm_scan(k), times[k]) for k in numbers], poses[numbers])


def intel(scans=None):
    """Odd scans in a map of the even ones, from the true first pose.

    The log keeps a scan every 0.5 m or 30°. Odometry is its own steps with 5% and 2° of noise.
    """
    poses, clouds = intel_log()
    the_map = np.concatenate([se3.apply(poses[k], clouds[k]) for k in range(0, len(poses), 2)])
    numbers, rng = range(1, scans or len(poses), 2), np.random.default_rng(0)
    tracker, wheels, results = icp.Tracker(the_map, poses[1]), np.eye(4), []
    for k in numbers:
        step = se3.inverse(poses[max(k - 2, 1)]) @ poses[k]
        slip = rng.normal(0, 0.05 * np.linalg.norm(step[:3, 3]), 2)
        wheels = wheels @ step @ se3.from_xyz_rpy([*slip, 0, 0, 0, rng.normal(0, np.radians(2))])
        results.append(tracker.update(clouds[k], k, wheels))
    return Score.of(results, [poses[k] for k in numbers])


@dataclass
class Recoveries:
    scans: list
    """For each trial, the scans after the upset until one was accepted. inf if none was."""
    unnoticed: int = 0
    wrong: int = 0

    def __str__(self):
        scans = np.array(self.scans)
        return (
            f"{np.sum(scans <= 10)} of {len(scans)} back within 10 scans (median"
            f" {np.median(scans):g}, most {scans.max():g}), {self.unnoticed} unnoticed at first,"
            f" {self.wrong} wrong poses accepted"
        )


def upset(reference, scan_at, pose_at, before, blind, after, period, tally):
    """Track through the places `before`, see nothing for `blind` scans, and go on at `after`."""
    tracker = icp.Tracker(reference, pose_at(before[0]))
    places = [*before, *[None] * blind, *after]
    tally.scans.append(np.inf)
    for step, place in enumerate(places):
        scan = np.full((1000, 3), np.nan) if place is None else scan_at(place)
        result = tracker.update(scan, step * period)
        right = place is not None and distance(result.transform, pose_at(place)) < WRONG
        tally.wrong += result.accepted and not right
        if step == len(before):
            tally.unnoticed += tracker.state == "tracking" and not right
        if step >= len(before) + blind and result.accepted and right:
            tally.scans[-1] = step - len(before) - blind + 1
            return


def _far_from(pose_at, place, draw):
    while distance(pose_at(other := draw()), pose_at(place)) < 10:
        pass
    return other


def recovery_simulated(trials=100, seed=0):
    """At 1.5 m/s and 10 Hz in the warehouse, with 16 beams: carried, and blinded for 2 s."""
    scene, lidar = simulation.warehouse(), simulation.Lidar(16, 900, -15, 15, noise=0.02)
    reference, rng = icp.Reference(scene.map(0.12, 0.01)), np.random.default_rng(seed)
    steps = 0.15 * np.arange(40)

    def scan_at(place):
        return lidar.scan(scene, scene.route(place), rng.integers(1 << 30)).points

    def draw():
        return rng.uniform(0, scene.route_length)

    carried, blinded = Recoveries([]), Recoveries([])
    for _ in range(trials):
        start = draw()
        before, landing = start + steps[:4], _far_from(scene.route, start + steps[3], draw)
        upset(reference, scan_at, scene.route, before, 0, landing + steps[:15], 0.1, carried)
        upset(reference, scan_at, scene.route, before, 20, start + steps[24:39], 0.1, blinded)
    return carried, blinded


def recovery_real(trials=100, seed=0):
    """The same on balm_177's scans that are not in the map. 2 s are three of those."""
    poses, rng = cases.balm_poses()[0], np.random.default_rng(seed)
    reference, numbers = icp.Reference(cases.balm_map()), [k for k in range(177) if k % 4]
    scans = {k: cases.balm_scan(k) for k in numbers}

    def pose_at(index):
        return poses[numbers[index]]

    def scan_at(index):
        return scans[numbers[index]]

    def draw():
        return rng.integers(len(numbers) - 22)

    carried, blinded, steps = Recoveries([]), Recoveries([]), np.arange(22)
    for _ in range(trials):
        start = draw()
        before, landing = start + steps[:3], _far_from(pose_at, start + 2, draw)
        upset(reference, scan_at, pose_at, before, 0, landing + steps[:15], 2 / 3, carried)
        upset(reference, scan_at, pose_at, before, 3, start + steps[6:21], 2 / 3, blinded)
    return carried, blinded


def fast_turn(scene, speed=2.0, rate=1.0):
    """The sensor's pose at each time, on an arc through the scene's first pose."""
    twist = np.array([speed, 0, 0, 0, 0, rate])
    return lambda time: scene.route(8) @ travelled(twist, time)


def deskew_simulated():
    """One sweep at 2 m/s and 1 rad/s with no earlier scan: metres off without and with deskew."""
    scene = simulation.warehouse()
    pose_at, reference = fast_turn(scene), icp.Reference(scene.map(0.1, 0.005))
    sweep = simulation.Lidar().sweep(scene, pose_at, 0.0)
    trackers = [icp.Tracker(reference, pose_at(0), deskew=on) for on in (False, True)]
    return [distance(tracker.update(sweep, 0.0).transform, pose_at(0)) for tracker in trackers]


def deskew_real(number):
    """A raw Newer College sweep against its published, IMU-deskewed version as the reference.

    Returns the RMS distance between the same points of both, without and with deskew.
    """
    folder = cases.DATA / "newer_college_deskew"
    raw, theirs = (
        np.fromfile(folder / f"{kind}_{number:02}.bin", np.float32).reshape(-1, 3)
        for kind in ("raw", "deskewed")
    )
    times = np.fromfile(folder / f"times_{number:02}.bin", np.float32)
    sweep, gaps = icp.Cloud(raw * np.float32([-1, -1, 1]), fields={"time": times}), []
    for on in False, True:
        tracker = icp.Tracker(theirs, np.eye(4), deskew=on)
        transform = tracker.update(sweep, 0.0).transform
        offsets = se3.apply(transform, tracker.sweep.cloud.points) - theirs
        gaps.append(float(np.sqrt(np.nanmean((offsets**2).sum(axis=1)))))
    return gaps


SIDES = {
    "left": ((-0.068, 0.626, -0.351, 0, 0, 90), (0.01, 0.58, -0.40, -4.2, 45.1, 91.8)),
    "right": ((0.0, -0.463, -0.466, 0, 0, -90), (-0.01, -0.57, -0.43, -0.5, 45.8, -86.2)),
}
"""The data's own guess, and what small_gicp's GICP finds, in metres and degrees."""


def in_degrees(values):
    return se3.from_xyz_rpy([*values[:3], *np.radians(values[3:])])


def calibration(side):
    """Metres and degrees from GICP's answer, after a few pairs through the live pipeline."""
    guess, expected = map(in_degrees, SIDES[side])
    settings = PipelineOptions().updated(reference_mode="live", initial_pose=se3.to_xyz_rpy(guess))
    pipeline = Pipeline(TrackerOptions(), settings, print, 0.0)
    for count in range(1, 6):
        top, other = (
            as_message(icp.read_cloud(cases.DATA / f"three_lidars/{name}.pcd"), name, count)
            for name in ("top", side)
        )
        pipeline.add_reference(top)
        outcome = pipeline.add_scan(other, count / 10)
        if outcome.pose:
            error = se3.inverse(expected) @ outcome.pose.transform
            return distance(error, np.eye(4)), float(np.degrees(se3.angle(error))), count
    raise RuntimeError(f"{side} was not calibrated: {outcome.reason}")


def as_message(cloud, frame, tenths):
    stamp = SimpleNamespace(sec=0, nanosec=tenths * 10**8)
    header = SimpleNamespace(frame_id=frame, stamp=stamp)
    return SimpleNamespace(header=header, **vars(pointcloud2.encode(cloud)))


def main(parts):
    if "balm" in parts:
        print("balm_177:", balm())
    if "intel" in parts:
        print("Intel lab:", intel())
    if "recovery" in parts:
        for name, trial in ("warehouse", recovery_simulated), ("balm_177", recovery_real):
            print("{0}, carried: {1}\n{0}, blinded: {2}".format(name, *trial()), flush=True)
    if "deskew" in parts:
        print("simulated sweep: {:.3f} m off, deskewed {:.3f} m".format(*deskew_simulated()))
        for k in range(3):
            print("Newer College {}: {:.3f} m apart, deskewed {:.3f} m".format(k, *deskew_real(k)))
    if "calibration" in parts:
        for side in SIDES:
            print("{}: {:.3f} m and {:.2f}° from GICP, at pair {}".format(side, *calibration(side)))


if __name__ == "__main__":
    main(sys.argv[1:] or ["balm", "intel", "recovery", "deskew", "calibration"])
