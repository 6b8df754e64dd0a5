"""Ways to find a partner in the reference for each source point.

A matcher is made for one set of source points. It is called with them, as (3, N), at each pose, and
returns a row of the reference, or NONE, for each. It may ignore partners beyond the threshold.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from icp_registration.arrays import Indices, Singles
from icp_registration.compiled import compiled, frozen
from icp_registration.geometry.k_nearest import k_nearest
from icp_registration.geometry.neighbours import NONE, nearest_again, new_memory
from icp_registration.geometry.surface import Surface
from icp_registration.parallel import CHUNK, in_chunks
from icp_registration.registration.pair import Pair

Matcher = Callable[[Singles, float], Indices]

_CANDIDATES = 5
_LIMITS = {"brute_force": 10**11, "delaunay": 10**6, "assignment": 10**5}


def make_matcher(pair: Pair, count: int) -> Matcher:
    """The matcher that the options name, for `count` source points."""
    choice, reference = pair.options.matcher, pair.reference
    if callable(choice):
        return functools.partial(_custom, choice, reference)
    if choice == "kdtree":
        return tree_matcher(reference, count, pair.options.threads)
    size, what = {
        "brute_force": (count * len(reference), "pairs of points"),
        "delaunay": (len(reference), "reference points"),
        "assignment": (count, "source points"),
    }[choice]
    if size > _LIMITS[choice]:
        raise ValueError(
            f"the {choice} matcher takes {_LIMITS[choice]:,} {what} at most, not {size:,}:"
            " downsample, or use kdtree"
        )
    if choice == "brute_force":
        columns = np.ascontiguousarray(reference.points.T)
        return lambda points, _: _brute_force(columns, points)
    if choice == "delaunay":
        graph, last = _delaunay_graph(reference), np.full(count, NONE, np.int32)
        return lambda points, _: _walk(reference.points, *graph, points, last)
    return functools.partial(_assignment, reference)


def tree_matcher(reference: Surface, count: int, threads: int) -> Matcher:
    tree = reference.tree
    if threads == 1 or count <= CHUNK:
        memory = new_memory(count)
        return lambda points, threshold: nearest_again(tree, points, threshold, memory)
    memories = {start: new_memory(min(CHUNK, count - start)) for start in range(0, count, CHUNK)}

    def match(points: Singles, threshold: float) -> Indices:
        def part(rows: slice) -> Indices:
            return nearest_again(tree, points[:, rows].copy(), threshold, memories[rows.start])

        return np.concatenate(in_chunks(part, count, threads))

    return match


def _custom(matcher: Callable[..., Any], reference: Surface, moved: Singles, _: float) -> Indices:
    points = moved.T.copy()
    found = np.asarray(matcher(points, frozen(reference.points)))
    # Compiled code does not check its indices.
    if (
        found.shape != (len(points),)
        or found.dtype.kind not in "iu"
        or not NONE <= found.min() <= found.max() < len(reference)
    ):
        raise ValueError(
            f"a matcher must return {len(points)} integers from -1 to {len(reference) - 1},"
            f" not {found!r}"
        )
    return found.astype(np.int32)


@compiled
def _brute_force(columns: Singles, points: Singles) -> Indices:
    xs, ys, zs = columns[0], columns[1], columns[2]
    found = np.empty(points.shape[1], np.int32)
    for i in range(len(found)):
        best = np.float32(np.inf)
        for row in range(len(xs)):
            dx, dy, dz = xs[row] - points[0, i], ys[row] - points[1, i], zs[row] - points[2, i]
            squared = dx * dx + dy * dy + dz * dz
            if squared < best or row == 0:
                found[i], best = row, squared
    return found


_graphs: "weakref.WeakKeyDictionary[Surface, tuple[Indices, Indices]]" = weakref.WeakKeyDictionary()


def _delaunay_graph(reference: Surface) -> tuple[Indices, Indices]:
    """Each point's Delaunay neighbours, as CSR offsets and rows. A repeated point has none."""
    from scipy.spatial import Delaunay

    if reference not in _graphs:
        points = reference.points[:, : 2 if reference.flat else 3].astype(np.float64)
        distinct = np.sort(np.unique(points, axis=0, return_index=True)[1])
        if len(distinct) <= points.shape[1] + 1:
            others = ~np.eye(len(distinct), dtype=np.bool_)
            counts, rows = others.sum(axis=1), np.nonzero(others)[1]
        else:
            # Without joggling, Qhull leaves out points of lattices and refuses coplanar ones.
            offsets, rows = Delaunay(points[distinct], qhull_options="QJ").vertex_neighbor_vertices
            counts = np.diff(offsets)
        offsets = np.zeros(len(points) + 1, np.int32)
        offsets[distinct + 1] = counts
        _graphs[reference] = np.cumsum(offsets, dtype=np.int32), distinct[rows].astype(np.int32)
    return _graphs[reference]


@compiled
def _walk(
    targets: Singles, offsets: Indices, neighbours: Indices, points: Singles, last: Indices
) -> Indices:
    """Step to a nearer neighbour until there is none. On a Delaunay graph that is the nearest."""
    at = 0
    for i in range(len(last)):
        at = at if last[i] == NONE else last[i]
        best, came_from = np.inf, NONE
        while at != came_from:
            came_from = at
            for k in range(offsets[came_from] - 1, offsets[came_from + 1]):
                row = came_from if k < offsets[came_from] else neighbours[k]
                squared = 0.0
                for axis in range(3):
                    squared += (np.float64(targets[row, axis]) - points[axis, i]) ** 2
                if squared < best:
                    at, best = row, squared
        last[i] = at
    return last.copy()


def _assignment(reference: Surface, points: Singles, threshold: float) -> Indices:
    """The one-to-one matching, among each point's nearest few, of least squared distance."""
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    count, k = points.shape[1], min(_CANDIDATES, len(reference))
    near, distances = k_nearest(reference.tree, points.T.copy(), k)
    targets, columns = np.unique(near, return_inverse=True)
    # Each point has a column of its own that means "no partner", so that a matching always exists.
    give_up = min(threshold, 2 * float(distances.max())) or 1.0
    columns = np.column_stack([columns.reshape(count, k), len(targets) + np.arange(count)])
    costs = np.column_stack([np.minimum(distances / give_up, 2) ** 2, np.ones(count)])
    # SciPy takes a zero for a missing edge, and may loop forever on the rounding of fractions.
    costs = np.round(costs * 1e6) + 1
    graph = csr_matrix((costs.ravel(), columns.ravel(), np.arange(count + 1) * (k + 1)))
    chosen = min_weight_full_bipartite_matching(graph)[1]
    return np.append(targets, np.full(count, NONE))[chosen].astype(np.int32)
