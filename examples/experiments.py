"""Textbook ICP against the improved one: on a sine curve, random points and a face scan.

    python examples/experiments.py --face FACE.pcd --out out/experiments

It prints a Markdown table and saves a figure for each experiment. docs/experiments.md has both.
"""

import argparse
import functools
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

import icp_registration as icp
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import returns
from icp_registration.report.figures import ALIGNED_COLOR, REFERENCE_COLOR, SOURCE_COLOR

# Plain SVD ICP on every point, so that only matcher, filter and threshold differ.
PLAIN = {
    "method": "point_to_point",
    "kernel": "least_squares",
    "downsample": False,
    "levels": 1,
    "accelerate": False,
    "global_search": "never",
    "max_iterations": 200,
}
VARIANTS = {
    "textbook, brute force": {**PLAIN, "matcher": "brute_force", "filters": []},
    "textbook, Delaunay": {**PLAIN, "matcher": "delaunay", "filters": []},
    "improved": {
        **PLAIN,
        "matcher": "kdtree",
        "filters": ["distance", "one_to_one"],
        "threshold": "adaptive",
    },
    "defaults": {},
}
DRAWN = {"textbook, brute force": SOURCE_COLOR, "improved": ALIGNED_COLOR, "defaults": "black"}
OVERLAPS = (1.0, 0.75)

# Lengths are shares of the shape's size, which is the diagonal of its bounding box.
NOISE = 0.001
SHIFT = 0.02
SOLVED = 0.005
TURN = np.radians(5)
MAX_FACE_POINTS = 3000


class Trial(NamedTuple):
    source: np.ndarray
    reference: np.ndarray
    truth: np.ndarray
    size: float

    def error(self, transform):
        """RMS distance of the source's points from their true places, as a share of the size."""
        offsets = se3.apply(transform, self.source) - se3.apply(self.truth, self.source)
        return np.sqrt(np.mean(np.sum(offsets**2, axis=1))) / self.size


def sine_curve(rng):
    """Two periods, sampled at other places for the source than for the reference."""
    x = rng.uniform(0, 4 * np.pi, (2, 1000))
    return np.stack([x, np.sin(x), np.zeros_like(x)], axis=-1)


def random_square(rng):
    """The same points twice: they lie on no surface, so nothing else could match."""
    points = np.column_stack([rng.random((500, 2)), np.zeros(500)])
    return points, points


def face_scan(points, rng):
    """Two halves of one scan, which have no point in common."""
    chosen = rng.permutation(points)[:MAX_FACE_POINTS]
    return chosen[::2], chosen[1::2]


def make_trial(shape, overlap, seed):
    """Cut the reference down to `overlap` along x, add noise, and move the source away."""
    rng = np.random.default_rng(seed)
    source, reference = shape(rng)
    extent = np.ptp(reference, axis=0)
    size, free = np.linalg.norm(extent), extent > 0
    reference = reference[reference[:, 0] <= np.quantile(reference[:, 0], overlap)]
    source, reference = (
        p + free * rng.normal(0, NOISE * size, p.shape) for p in (source, reference)
    )

    axis, shift = rng.normal(size=(2, 3)) * [(1, 1, 1) if free.all() else ~free, free]
    turn = Rotation.from_rotvec(TURN * axis / np.linalg.norm(axis)).as_matrix()
    centre = source.mean(axis=0)
    shift *= SHIFT * size / np.linalg.norm(shift)
    truth = se3.from_parts(turn, centre - turn @ centre + shift)
    return Trial(se3.apply(se3.inverse(truth), source), reference, truth, size)


def measure(trials, options):
    """Each trial's error, iterations, seconds and final share of many-to-one matches."""
    rows = []
    for trial in trials:
        # The traced run also compiles what the timed run needs.
        result = icp.register(trial.source, trial.reference, trace=True, **options)
        start = time.process_time()
        icp.register(trial.source, trial.reference, **options)
        seconds = time.process_time() - start
        many_to_one = result.trace[-1].many_to_one if result.trace else np.nan
        rows.append((trial.error(result.transform), result.iterations, seconds, many_to_one))
    return np.array(rows)


def table_row(name, overlap, variant, measured):
    error, iterations, seconds, many_to_one = np.median(measured, axis=0)
    solved = np.count_nonzero(measured[:, 0] < SOLVED)
    return (
        f"| {name} | {overlap:.0%} | {variant} | {solved}/{len(measured)} | {error:.3%}"
        f" | {iterations:.0f} | {1000 * seconds:.1f} | {many_to_one:.0%} |"
    )


def draw(trials):
    """A row for each overlap: the start, two results, and the error at each iteration."""
    figure = Figure((12, 2.8 * len(trials)), layout="constrained")
    grid = figure.subplots(len(trials), 4, squeeze=False)
    for (*views, curves), (overlap, trial) in zip(grid, trials.items(), strict=True):
        poses = {f"start, {overlap:.0%} overlap": (np.eye(4), "grey")}
        for variant, color in DRAWN.items():
            result = icp.register(trial.source, trial.reference, trace=True, **VARIANTS[variant])
            path = [np.eye(4), *(step.transform for step in result.trace)]
            label = variant.partition(",")[0]
            curves.semilogy([100 * trial.error(pose) for pose in path], color=color, label=label)
            poses[label] = result.transform, color
        curves.set(xlabel="iteration", ylabel="error (% of size)")
        curves.legend()
        for plot, (title, (pose, color)) in zip(views, poses.items(), strict=False):
            plot.plot(*trial.reference.T[:2], ".", color=REFERENCE_COLOR, markersize=4)
            plot.plot(*se3.apply(pose, trial.source).T[:2], ".", color=color, markersize=2)
            plot.set(title=title, xticks=[], yticks=[])
            plot.set_aspect("equal", adjustable="datalim")
    return figure


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--face", type=Path, help="a face scan, or any cloud file of one object")
    parser.add_argument("--out", type=Path, default=Path("out/experiments"), help="for the figures")
    parser.add_argument("--trials", type=int, default=30, help="seeded trials for each row")
    args = parser.parse_args(argv)
    if args.trials < 1:
        parser.error("--trials must be at least 1")

    shapes = {"sine": sine_curve, "square": random_square}
    if args.face:
        try:
            points = icp.read_cloud(args.face).points.astype(np.float64)
        except (ValueError, OSError) as error:
            parser.error(str(error))
        points = points[returns(points)]
        if len(points) < 100:
            parser.error(f"{args.face} has {len(points)} points, and the experiment needs 100")
        shapes["face"] = functools.partial(face_scan, points)
    args.out.mkdir(parents=True, exist_ok=True)

    print("| Shape | Overlap | ICP | Solved | Error | Iterations | Time (ms) | Many-to-one |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for name, shape in shapes.items():
        first_trials = {}
        for overlap in OVERLAPS:
            trials = [make_trial(shape, overlap, seed) for seed in range(args.trials)]
            first_trials[overlap] = trials[0]
            for variant, options in VARIANTS.items():
                print(table_row(name, overlap, variant, measure(trials, options)), flush=True)
        draw(first_trials).savefig(args.out / f"experiment_{name}.png", dpi=75)
    if not args.face:
        print("\nPass --face FILE for the third experiment.")


if __name__ == "__main__":
    main()
