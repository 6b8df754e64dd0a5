"""Exact searches in a `KdTree`: the nearest point, and the points in a ball."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from icp_registration.arrays import Indices, Singles
from icp_registration.compiled import as_int, compiled, inlined, vectorised
from icp_registration.geometry.kdtree import FAR, LEAF_SIZE, KdTree

NONE = -1
"""The index that says: nothing within reach."""
_MAX_DEPTH = 32
_SLOT_BITS = np.uint32(LEAF_SIZE - 1)
_LIMIT = 1e17  # Keeps the leaves' padding out of reach.


class Memory(NamedTuple):
    """What the last search of each query found, so that most searches can be skipped."""

    found: Indices
    places: Singles
    """(N, 4): where the query was, and how far from there every other point lies at least."""

    @staticmethod
    def empty(count: int) -> "Memory":
        return Memory(np.full(count, NONE, np.int32), np.zeros((count, 4), np.float32))


def nearest(tree: KdTree, queries: Singles, reach: float = np.inf) -> Indices:
    """The row in `tree.points` nearest to each query, or NONE if none is within `reach`.

    Like all arrays that the ICP loop passes on, the queries are (3, N), which vectorises.
    """
    queries = np.ascontiguousarray(queries, np.float32)
    return nearest_again(tree, queries, float(reach), Memory.empty(queries.shape[1]))


@inlined
def _box_distance(boxes: Singles, node: np.uint64, x: float, y: float, z: float) -> np.float32:
    zero = np.float32(0)
    dx = max(boxes[node, 0] - x, x - boxes[node, 3], zero)
    dy = max(boxes[node, 1] - y, y - boxes[node, 4], zero)
    dz = max(boxes[node, 2] - z, z - boxes[node, 5], zero)
    return dx * dx + dy * dy + dz * dz


@inlined
def _slot_offset(leaves: Singles, at: np.uint64, x: float, y: float, z: float) -> tuple[Any, ...]:
    ys, zs = at + np.uint64(LEAF_SIZE), at + np.uint64(2 * LEAF_SIZE)
    return leaves[at] - x, leaves[ys] - y, leaves[zs] - z


@inlined
def _slot_distance(leaves: Singles, at: np.uint64, x: float, y: float, z: float) -> np.float32:
    dx, dy, dz = _slot_offset(leaves, at, x, y, z)
    return dx * dx + dy * dy + dz * dz


@inlined
def _bits(squared: np.float32) -> np.uint32:
    return np.float32(squared).view(np.uint32)


@inlined
def _unpacked(key: np.uint32) -> np.float32:
    return np.uint32(key & ~_SLOT_BITS).view(np.float32)


@compiled
def nearest_again(tree: KdTree, queries: Singles, reach: float, memory: Memory) -> Indices:
    """`nearest` for queries that have moved since `memory`, which it updates.

    A query that has moved by m is at least its old clearance minus m from every other point. While
    its old match is nearer than that, the match stands.
    """
    points, leaves, starts, axes, splits, boxes = tree
    found, places = memory
    leaf_count, one = np.uint64(len(starts)), np.uint64(1)
    limit = np.float32(min(reach, _LIMIT))
    nodes, gaps = np.empty(_MAX_DEPTH, np.uint64), np.empty(_MAX_DEPTH, np.float32)
    keys = np.empty(LEAF_SIZE, np.uint32)
    result = np.empty(len(found), np.int32)
    for i in range(len(found)):
        x, y, z = queries[0, i], queries[1, i], queries[2, i]
        dx, dy, dz = x - places[i, 0], y - places[i, 1], z - places[i, 2]
        clearance = places[i, 3] - np.sqrt(dx * dx + dy * dy + dz * dz)
        row, distance = found[i], FAR
        if row != NONE:
            at = np.uint32(row)
            dx, dy, dz = x - points[at, 0], y - points[at, 1], z - points[at, 2]
            distance = np.sqrt(dx * dx + dy * dy + dz * dz)
        if min(distance, limit) < clearance:
            result[i] = row if distance <= limit else NONE
            continue

        row, best, other = np.int32(NONE), FAR * FAR, FAR * FAR
        node, top = one, np.uint64(0)
        while node:
            while node < leaf_count:
                gap = queries[axes[node], i] - splits[node]
                node = node + node + np.uint64(gap >= 0)
                nodes[top], gaps[top] = node ^ one, gap * gap
                top += one
            # With the slot in the low bits of the squared distance, the search of a leaf is an
            # integer minimum, which LLVM vectorises.
            leaf = node - leaf_count
            first = second = np.uint32(0xFFFFFFFF)
            for slot in range(np.uint64(len(keys))):
                squared = _slot_distance(leaves, leaf * np.uint64(3 * LEAF_SIZE) + slot, x, y, z)
                key = np.uint32((_bits(squared) & ~_SLOT_BITS) | np.uint32(slot))
                keys[slot] = key
                first = min(first, key)
            for slot in range(np.uint64(len(keys))):  # The winner wraps round to the largest value.
                second = min(second, np.uint32(keys[slot] - first - np.uint32(1)))
            winner = _unpacked(first)
            other = min(other, max(best, winner), _unpacked(np.uint32(second + first + one)))
            if winner < best:
                row, best = np.int32(starts[leaf] + (first & _SLOT_BITS)), winner
            bound = min(best, limit * limit)
            node = np.uint64(0)
            while top:
                top -= one
                gap = gaps[top]
                if gap < bound:
                    gap = _box_distance(boxes, nodes[top], x, y, z)
                    if gap < bound:
                        node = nodes[top]
                        break
                other = min(other, gap)
        found[i], result[i] = row, row if best <= limit * limit else NONE
        places[i, 0], places[i, 1], places[i, 2], places[i, 3] = x, y, z, np.sqrt(other)
    return result


class Ball(NamedTuple):
    """Room for the outcome of `within`. It holds at most as many points as it has room for."""

    rows: Indices
    squared: Singles
    nodes: NDArray[np.uint64]
    scratch: Singles


@compiled
def new_ball(room: int) -> Ball:
    size = room + LEAF_SIZE
    nodes, scratch = np.empty(2 * _MAX_DEPTH, np.uint64), np.empty(LEAF_SIZE, np.float32)
    return Ball(np.empty(size, np.int32), np.empty(size, np.float32), nodes, scratch)


@inlined
def _descend(
    axes: NDArray[np.uint8],
    splits: Singles,
    nodes: NDArray[np.uint64],
    top: np.uint64,
    x: float,
    y: float,
    z: float,
    limit: np.float32,
) -> tuple[np.uint64, np.uint64]:
    """Pop a node and go down to a leaf, stacking the branches that the ball reaches into."""
    one = np.uint64(1)
    top -= one
    node = nodes[top]
    while node < np.uint64(len(splits)):
        axis = axes[node]
        gap = (x if axis == 0 else y if axis == 1 else z) - splits[node]
        node = node + node + np.uint64(gap >= 0)
        nodes[top] = node ^ one
        top += np.uint64(gap * gap <= limit)
    return node, top


@compiled
def within(tree: KdTree, x: float, y: float, z: float, radius: float, ball: Ball) -> int:
    """Put the points within `radius` into `ball` and count them. It stops when the room is full."""
    points, leaves, starts, axes, splits, boxes = tree
    rows, squared, nodes, scratch = ball
    limit = np.float32(min(radius, _LIMIT) ** 2)
    room, count = np.uint64(len(rows) - LEAF_SIZE), np.uint64(0)
    fullest = np.uint64((len(points) + len(starts) - 1) // len(starts))
    nodes[0] = top = np.uint64(1)
    while top and count < room:
        node, top = _descend(axes, splits, nodes, top, x, y, z, limit)
        if _box_distance(boxes, node, x, y, z) > limit:
            continue
        leaf = node - np.uint64(len(starts))
        for slot in range(np.uint64(len(scratch))):
            scratch[slot] = _slot_distance(leaves, leaf * np.uint64(3 * LEAF_SIZE) + slot, x, y, z)
        start = starts[leaf]
        for slot in range(fullest):
            rows[count], squared[count] = start + np.int32(slot), scratch[slot]
            count += np.uint64(scratch[slot] <= limit)
    return as_int(count)


Moments = tuple[Any, ...]
"""Of points about a centre: their number, then the sums of x, y, z, xx, xy, xz, yy, yz and zz."""


@inlined
def with_point(sums: Moments, weight: Any, x: Any, y: Any, z: Any) -> Moments:
    n, sx, sy, sz, xx, xy, xz, yy, yz, zz = sums
    firsts = n + weight, sx + x, sy + y, sz + z
    return (*firsts, xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z)


@vectorised
def moments_within(
    tree: KdTree, x: float, y: float, z: float, radius: float, ball: Ball
) -> Moments:
    """Of the points that `within` would find. Summing whole leaves is faster than listing them."""
    _, leaves, starts, axes, splits, boxes = tree
    rows, _, nodes, scratch = ball
    limit, zero = np.float32(min(radius, _LIMIT) ** 2), np.float32(0)
    sums: Moments = (zero, zero, zero, zero, zero, zero, zero, zero, zero, zero)
    nodes[0] = top = np.uint64(1)
    while top and sums[0] < len(rows):
        node, top = _descend(axes, splits, nodes, top, x, y, z, limit)
        if _box_distance(boxes, node, x, y, z) > limit:
            continue
        first = (node - np.uint64(len(starts))) * np.uint64(3 * LEAF_SIZE)
        for slot in range(np.uint64(len(scratch))):
            dx, dy, dz = _slot_offset(leaves, first + slot, x, y, z)
            inside = np.float32(dx * dx + dy * dy + dz * dz <= limit)
            sums = with_point(sums, inside, inside * dx, inside * dy, inside * dz)
    return sums
