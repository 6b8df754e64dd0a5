"""How often poses are right from bad starts, and how often a wrong one is passed as good.

OMP_NUM_THREADS=1 python benchmarks/robustness.py [starts] [verdict]
"""

import collections
import sys

import cases
import hard_cases
import numpy as np
import peers
from tables import geometric_mean, print_table, timed, use_cores

import icp_registration as icp

RIGHT, WRONG = 1.5, 4
"""RMS displacement from the truth, in the voxels that a careful user would choose."""
ROUGH, ANY = (45, 24), (180, 80)
"""Degrees and voxels by which a start may be off."""


def ours(**options):
    def prepare(case):
        def align(start):
            result = icp.register(case.source, case.reference, start, **options)
            return result.transform, result.accepted

        return align

    return prepare


def small_gicp(case):
    align = peers.small_gicp_results(case.reference, "gicp", case.voxel, 8 * case.voxel, 64)
    return lambda start: ((result := align(case.source, start)).T_target_source, result.converged)


def open3d(case):
    align = peers.open3d_results(case.reference, "point_to_plane", case.voxel, 8 * case.voxel, 64)
    # It has no verdict. Half the points matched is what its users commonly ask for.
    return lambda start: (
        (result := align(case.source, start)).transformation,
        result.fitness > 0.5,
    )


def kiss_matcher(case):
    return lambda start: peers.kiss_matcher_then_gicp(
        case.source, case.reference, case.voxel, start
    )


def trials(case, prepare, bounds, count, seed=0):
    """Rows of error, whether it was passed as good, and milliseconds."""
    align, rng = prepare(case), np.random.default_rng(seed)
    runs = [timed(align, case.start(rng, *bounds), repeats=1) for _ in range(count)]
    return np.array([(case.error(pose), passed, ms) for (pose, passed), ms in runs])


def starts():
    families = list(dict.fromkeys(family for family, _ in cases.ALL.values()))
    rows = []
    for title, bounds, name, prepare, count in (
        ("45°, 24 voxels", ROUGH, "Ours", ours(), 20),
        ("45°, 24 voxels", ROUGH, 'Ours, `global_search="never"`', ours(global_search="never"), 20),
        ("45°, 24 voxels", ROUGH, "small_gicp GICP", small_gicp, 10),
        ("45°, 24 voxels", ROUGH, "Open3D point-to-plane", open3d, 4),
        ("any turn, 80 voxels", ANY, "Ours", ours(), 10),
        ("any turn, 80 voxels", ANY, "KISS-Matcher, then small_gicp", kiss_matcher, 3),
    ):
        runs = {case: trials(cases.load(case), prepare, bounds, count) for case in cases.ALL}

        def right(names, runs=runs):
            return f"{np.mean([runs[case][:, 0] < RIGHT for case in names]):.0%}"

        error, passed, _ = np.vstack(list(runs.values())).T
        rows.append(
            [
                title,
                name,
                *(right([c for c in runs if cases.ALL[c][0] == family]) for family in families),
                f"**{np.mean(error < RIGHT):.1%}**",
                right(cases.HELD_OUT),
                f"{int(passed[error > WRONG].sum())} of {(error > WRONG).sum()}",
                f"{geometric_mean([run[:, 2].mean() for run in runs.values()]):.0f} ms",
            ]
        )
    print_table(
        ["Start off by", "", *families, "All", "Held out", "Wrong, but passed", "Time"], rows
    )


def verdict():
    """Most wrong results come from the search being off, or the cap being low."""
    rows = []
    for title, makers in (
        ("Development", {name: maker for name, (_, maker) in cases.DEVELOPMENT.items()}),
        ("Development, hard", hard_cases.DEVELOPMENT),
        ("Held out", {name: maker for name, (_, maker) in cases.HELD_OUT.items()}),
        ("Held out, hard", hard_cases.HELD_OUT),
    ):
        counts = collections.Counter()
        for name, make in makers.items():
            case, local = make(), ours(global_search="never")
            error, passed, _ = np.vstack(
                [
                    trials(case, ours(), ROUGH, 6),
                    trials(case, ours(), ANY, 4),
                    trials(case, local, ROUGH, 24, seed=1),
                    trials(case, local, ANY, 24, seed=2),
                    trials(case, ours(global_search="never", max_iterations=4), ROUGH, 6, seed=3),
                ]
            ).T
            right, wrong = passed[error < RIGHT], passed[error > WRONG]
            counts.update(right=len(right), kept=right.sum(), wrong=len(wrong), fooled=wrong.sum())
            if wrong.any() or not right.all():
                print(
                    f"{name}: {(1 - right).sum():.0f} refused, {wrong.sum():.0f} fooled",
                    file=sys.stderr,
                )
        rows.append((title, counts))
    rows.append(("**All**", sum((counts for _, counts in rows), collections.Counter())))
    print_table(
        ["Pairs", "Right results", "Accepted", "Wrong results", "Accepted"],
        [
            [
                title,
                c["right"],
                f"{c['kept'] / c['right']:.1%}",
                c["wrong"],
                f"{c['fooled'] / c['wrong']:.1%}",
            ]
            for title, c in rows
        ],
    )


if __name__ == "__main__":
    use_cores(1)
    icp.warm_up()
    for part in sys.argv[1:] or ("starts", "verdict"):
        {"starts": starts, "verdict": verdict}[part]()
