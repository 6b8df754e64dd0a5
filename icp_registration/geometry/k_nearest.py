"""The k nearest points of each query, exactly."""

import numpy as np

from icp_registration.arrays import Indices, Singles
from icp_registration.compiled import as_int, compiled, inlined
from icp_registration.geometry.kdtree import FAR, LEAF_SIZE, KdTree
from icp_registration.geometry.neighbours import Ball, new_ball, within

_POOL = 2.4
"""The pool's radius, in distances to the k-th neighbour."""


@compiled
def k_nearest(tree: KdTree, queries: Singles, k: int) -> tuple[Indices, Singles]:
    """The (N, k) rows and distances of the nearest points, nearest first. `k` ≤ the tree's size.

    Queries close together share one pool of candidates from the tree, so spatial order is fastest.
    """
    rows, distances = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)
    room = _padded(12 * k)
    ball = new_ball(room)
    points, pooled, squared = tree.points, ball.rows, ball.squared
    pool = np.empty((3, len(pooled)), np.float32)
    near, keys = np.empty_like(pooled), np.empty_like(pooled)
    ranks, by_rank = np.empty_like(pooled), np.empty_like(pooled)
    bits = squared.view(np.int32)
    cx = cy = cz = FAR
    size, covered = np.uint64(0), 0.0
    last = max(_distance(points, 0, min(k, len(points) - 1)), 1e-20)  # A first guess.
    for i in range(len(queries)):
        x, y, z = queries[i, 0], queries[i, 1], queries[i, 2]
        # The pool holds every point within this distance of the query.
        sure = covered - np.sqrt((x - cx) ** 2 + (y - cy) ** 2 + (z - cz) ** 2)
        fresh, reach = False, min(sure, 1.1 * last)
        while True:
            count = 0
            if reach > 0.7 * last or fresh:
                for m in range(size):
                    dx, dy, dz = pool[0, m] - x, pool[1, m] - y, pool[2, m] - z
                    squared[m] = dx * dx + dy * dy + dz * dz
                count = _count_within(squared, size, reach)
                while count < k and reach < sure:
                    reach = min(sure, 1.15 * reach)
                    count = _count_within(squared, size, reach)
            if count >= k:
                break
            filled, covered = _enough_within(tree, x, y, z, _POOL * last, k, room, ball)
            size, cx, cy, cz = np.uint64(_padded(filled)), x, y, z
            for m in range(size):
                for axis in range(3):
                    pool[axis, m] = (
                        points[np.uint32(pooled[m]), axis] if m < np.uint64(filled) else FAR
                    )
            fresh, sure, reach = True, 1e17, max(min(covered, 1.1 * last), covered / 4, 1e-20)
        limit, kept = np.float32(reach * reach), np.uint64(0)
        for m in range(size):
            near[kept] = m
            kept += np.uint64(squared[m] <= limit)

        # Ranking by counting has no branches and fills whole vectors, so it beats a sort here.
        slots = np.int32(LEAF_SIZE - 1)
        while slots < count:
            slots = np.int32(2 * slots + 1)
        for j in range(count):  # The place in the low bits settles ties.
            keys[j] = (bits[np.uint32(near[j])] & ~slots) | j
        _rank(keys, count, ranks)
        for j in range(count):
            by_rank[np.uint32(ranks[j])] = near[j]
        for place in range(k):
            chosen = np.uint32(by_rank[place])
            rows[i, place], distances[i, place] = pooled[chosen], squared[chosen]
        for place in range(k):
            distances[i, place] = np.sqrt(distances[i, place])
        last = distances[i, k - 1] if distances[i, k - 1] > 0 else last
    return rows, distances


@inlined
def _distance(points: Singles, a: int, b: int) -> float:
    squared = 0.0
    for axis in range(3):
        squared += (points[a, axis] - points[b, axis]) ** 2
    return np.sqrt(squared)


@inlined
def _padded(count: int) -> int:
    return (count + LEAF_SIZE - 1) // LEAF_SIZE * LEAF_SIZE


@compiled
def _count_within(squared: Singles, size: np.uint64, reach: float) -> int:
    count, limit = np.int32(0), np.float32(reach * reach)
    for m in range(size):
        count = np.int32(count + (squared[m] <= limit))
    return as_int(count)


@compiled
def _rank(keys: Indices, count: int, ranks: Indices) -> None:
    size = np.uint64(_padded(count))
    keys[count:size], ranks[:size] = 0x7FFFFFFF, 0
    for j in range(0, count, 4):
        a, b, c, d = keys[j], keys[j + 1], keys[j + 2], keys[j + 3]
        for m in range(size):
            ranks[m] += np.int32((keys[m] > a) + (keys[m] > b) + (keys[m] > c) + (keys[m] > d))


@compiled
def _enough_within(
    tree: KdTree, x: float, y: float, z: float, radius: float, k: int, room: int, ball: Ball
) -> tuple[int, float]:
    """Fill the ball with at least k points. Returns their number, and the radius that they fill."""
    too_small, too_large = 0.0, np.inf
    while True:
        count = within(tree, x, y, z, radius, ball)
        if k <= count < room:
            return count, radius
        # Many points at one distance overflow the room at any radius; any k of them will do.
        if count >= k and radius <= too_small * (1 + 1e-6) + 1e-20:
            return count, 0.0
        if count < k:
            too_small = radius
            radius = min(2 * radius, max((radius + too_large) / 2, radius * (1 + 5e-7)))
        else:
            too_large = radius
            radius = (radius + too_small) / 2
