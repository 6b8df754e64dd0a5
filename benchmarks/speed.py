"""Time and accuracy from a raw scan to a pose, beside small_gicp, Open3D and plain NumPy.

OMP_NUM_THREADS=1 python benchmarks/speed.py [matched] [defaults] [small]
"""

import sys

import cases
import numpy as np
import peers
from tables import geometric_mean, print_table, timed, use_cores

import icp_registration as icp

STARTS, DISTANCE, CAP = 5, 4, 30
"""Starts up to 3° and 2 voxels off, a matching distance in voxels, and the iteration cap."""
REAL = [name for name, (family, _) in cases.ALL.items() if family != "simulated"]


def measure(case, align, source, repeats=3):
    """The median time in milliseconds, and the median error in voxels."""
    rng = np.random.default_rng(0)
    runs = [timed(align, source, case.start(rng, 3, 2), repeats=repeats) for _ in range(STARTS)]
    return np.median([ms for _, ms in runs]), np.median([case.error(pose) for pose, _ in runs])


def cells(*figures):
    return [f"{ms:.1f} ms, {error:.3f}" for ms, error in figures]


def means(rows):
    """Of (time, error) figures, column by column."""
    return [tuple(map(geometric_mean, np.transpose(column))) for column in zip(*rows, strict=True)]


def by_family(figures):
    for family in dict.fromkeys(cases.ALL[name][0] for name in figures):
        yield family, means([row for name, row in figures.items() if cases.ALL[name][0] == family])
    yield "**All**", means(figures.values())


def matched():
    libraries = peers.ours, peers.small_gicp_peer, peers.open3d_peer, peers.numpy_peer
    rows = []
    for method in "point_to_point", "point_to_plane", "gicp":
        figures = {}
        for name in REAL:
            case = cases.load(name)
            settings = case.reference, method, case.voxel, DISTANCE * case.voxel, CAP
            # Each gets the type that it is fastest with: the peers compute in float64.
            single, double = case.source.astype(np.float32), case.source.astype(np.float64)
            figures[name] = [
                measure(
                    case,
                    library(*settings),
                    *((single,) if k == 0 else (double, 3 if k == 1 else 1)),
                )
                for k, library in enumerate(libraries[: 3 if method == "gicp" else 4])
            ]
        for family, row in by_family(figures):
            rows.append(
                [f"`{method}`", family, f"{row[1][0] / row[0][0]:.1f}×", *cells(*row), ""][:7]
            )
    print_table(
        ["Method", "Data", "Speed-up", "Ours", "small_gicp", "Open3D", "NumPy, SciPy"], rows
    )


def defaults():
    rows = []
    for title, threads, prepared in (
        ("prepared reference", 1, True),
        ("two raw clouds", 1, False),
        ("prepared, two threads", 2, True),
    ):
        use_cores(threads)
        figures = {name: _with_defaults(cases.load(name), threads, prepared) for name in cases.ALL}
        for family, (ours, best) in by_family(figures):
            if title == "prepared reference" or family == "**All**":
                rows.append([title, family, f"{best[0] / ours[0]:.1f}×", *cells(ours, best)])
    use_cores(1)
    print_table(["Input", "Data", "Speed-up", "Ours, no settings", "small_gicp at its best"], rows)


def _with_defaults(case, threads, prepared):
    """Ours; and of small_gicp's two methods, the shorter time with the smaller error."""
    reference = icp.Reference(case.reference) if prepared else case.reference
    ours = measure(
        case,
        lambda scan, start: icp.register(scan, reference, start, threads=threads).transform,
        case.source.astype(np.float32),
    )
    theirs, target = [], case.reference.astype(np.float64)
    for method in "point_to_plane", "gicp":
        settings = target, method, case.voxel, DISTANCE * case.voxel, CAP, threads

        def from_raw(scan, start, settings=settings):
            return peers.small_gicp_peer(*settings)(scan, start)

        align = peers.small_gicp_peer(*settings) if prepared else from_raw
        theirs.append(measure(case, align, case.source.astype(np.float64), 3 if prepared else 1))
    return ours, tuple(np.min(theirs, axis=0))


def small():
    figures = {}
    for name in REAL:
        full, rng = cases.load(name), np.random.default_rng(0)
        source, reference = (
            rng.choice(p, 500, replace=False).astype(np.float64)
            for p in (full.source, full.reference)
        )
        case = cases.Case(source, reference, full.truth, full.voxel, full.exact)
        accepted = icp.register(source, reference, case.truth).accepted
        both = [*_with_defaults(case, 1, True), *_with_defaults(case, 1, False)]
        figures.setdefault("Accepted" if accepted else "Not accepted", []).append(both)
    print_table(
        ["Verdict", "Pairs", "Ours, prepared", "small_gicp", "Ours, two raw clouds", "small_gicp"],
        [[verdict, len(rows), *cells(*means(rows))] for verdict, rows in sorted(figures.items())],
    )


if __name__ == "__main__":
    use_cores(1)
    for part in sys.argv[1:] or ("matched", "defaults", "small"):
        {"matched": matched, "defaults": defaults, "small": small}[part]()
