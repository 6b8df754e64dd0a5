"""Exact searches in a `KdTree`: the nearest point, and the points in a ball."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from icp_registration.arrays import Indices, Singles
from icp_registration.compiled import as_int, compiled, inlined
from icp_registration.geometry.kdtree import FAR, KdTree
from icp_registration.lanes import (
    COUNT,
    Lanes,
    clamped,
    lanes_within,
    least_key,
    load,
    lowest_bit,
    new_tally,
    store,
    total,
)

NONE = -1
"""The index that says: nothing within reach."""
_STALE = -2
_MAX_STEPS = 8
"""From the root to a leaf. Each divides the points by 32."""
_LIMIT = 1e17  # Keeps the padding out of reach.
_ZERO, _ONE, _COUNT = np.uint64(0), np.uint64(1), np.uint64(COUNT)
_LANE_BITS = np.uint32(COUNT - 1)
_NO_KEY = np.float32(np.inf).view(np.uint32)


class Memory(NamedTuple):
    """What the last search of each query found, so that most searches can be skipped."""

    found: NDArray[np.uint32]
    places: Singles
    """(7, N): the query, the point found, and how far from the query all others are at least."""


@compiled
def new_memory(count: int) -> Memory:
    return Memory(np.zeros(count, np.uint32), np.zeros((7, count), np.float32))


def nearest(tree: KdTree, queries: Singles, reach: float = np.inf) -> Indices:
    """The row in `tree.points` nearest to each query, or NONE if none is within `reach`.

    Like all arrays that the ICP loop passes on, the queries are (3, N), which vectorises.
    """
    queries = np.ascontiguousarray(queries, np.float32)
    return nearest_again(tree, queries, float(reach), new_memory(queries.shape[1]))


@inlined
def _to_boxes(boxes: Singles, node: np.uint64, x: float, y: float, z: float) -> Lanes:
    """The squared distances to the boxes of a node's 32 descendants."""
    at = node * np.uint64(6 * COUNT)
    dx = clamped(x, load(boxes, at), load(boxes, at + np.uint64(3 * COUNT))) - x
    dy = clamped(y, load(boxes, at + _COUNT), load(boxes, at + np.uint64(4 * COUNT))) - y
    at += np.uint64(2 * COUNT)
    dz = clamped(z, load(boxes, at), load(boxes, at + np.uint64(3 * COUNT))) - z
    return dx * dx + dy * dy + dz * dz


@inlined
def _to_points(leaves: Singles, leaf: np.uint64, x: float, y: float, z: float) -> tuple[Lanes, ...]:
    """The offsets of a leaf's points along each axis, and their squared distances."""
    at = leaf * np.uint64(3 * COUNT)
    dx, dy = load(leaves, at) - x, load(leaves, at + _COUNT) - y
    dz = load(leaves, at + np.uint64(2 * COUNT)) - z
    return dx, dy, dz, dx * dx + dy * dy + dz * dz


@inlined
def _number_in(key: np.uint32) -> np.float32:
    return np.uint32(key & ~_LANE_BITS).view(np.float32)


@compiled
def nearest_again(tree: KdTree, queries: Singles, reach: float, memory: Memory) -> Indices:
    """`nearest` for queries that have moved since `memory`, which it updates.

    A query that has moved by m is at least its old clearance minus m from every other point. While
    its old match is nearer than that, the match stands.
    """
    points, leaves, starts, boxes, root = tree
    found, places = memory
    leaf_count, limit = np.uint64(len(starts)), np.float32(min(reach, _LIMIT))
    result, stale = np.empty(len(found), np.int32), np.empty(len(found), np.uint32)
    for i in range(len(found)):
        x, y, z = queries[0, i], queries[1, i], queries[2, i]
        dx, dy, dz = x - places[0, i], y - places[1, i], z - places[2, i]
        clearance = places[6, i] - np.sqrt(dx * dx + dy * dy + dz * dz)
        dx, dy, dz = x - places[3, i], y - places[4, i], z - places[5, i]
        distance = np.sqrt(dx * dx + dy * dy + dz * dz)
        standing = np.int32(found[i]) if distance <= limit else np.int32(NONE)
        result[i] = standing if min(distance, limit) < clearance else np.int32(_STALE)
    stale_count = _ZERO
    for k in range(len(found)):
        stale[stale_count] = k
        stale_count += np.uint64(result[k] == _STALE)

    # For each step down: the distances to its boxes, and the key of the next one to look into.
    gaps, next_keys = np.empty(_MAX_STEPS * COUNT, np.float32), np.empty(_MAX_STEPS, np.uint32)
    for i in stale[:stale_count]:
        x, y, z = queries[0, i], queries[1, i], queries[2, i]
        row, best, other, bound = np.uint32(0), FAR * FAR, FAR * FAR, limit * limit
        node, step = np.uint64(root), _ZERO
        while True:
            if node < leaf_count:
                squared = _to_boxes(boxes, node, x, y, z)
                store(gaps, step * _COUNT, squared)
                key = least_key(squared, 0)
                step += _ONE
            else:
                squared = _to_points(leaves, node - leaf_count, x, y, z)[3]
                key = least_key(squared, 0)
                winner, second = _number_in(key), _number_in(least_key(squared, key + _ONE))
                other = min(other, max(best, winner), second)
                if winner < best:
                    row = np.uint32(starts[node - leaf_count] + (key & _LANE_BITS))
                    best, bound = winner, min(bound, winner)
                node, key = node // _COUNT, next_keys[step - _ONE]
            while step and not _number_in(key) < bound:
                other, step = min(other, _number_in(key)), step - _ONE
                node, key = node // _COUNT, next_keys[max(step, _ONE) - _ONE]
            if not step:
                break
            after = least_key(load(gaps, (step - _ONE) * _COUNT), key + _ONE)
            next_keys[step - _ONE] = after if after > key else _NO_KEY
            node = node * _COUNT + np.uint64(key & _LANE_BITS)
        found[i], result[i] = row, row if best <= limit * limit else NONE
        places[0, i], places[1, i], places[2, i], places[6, i] = x, y, z, np.sqrt(other)
        places[3, i], places[4, i], places[5, i] = points[row, 0], points[row, 1], points[row, 2]
    return result


class Ball(NamedTuple):
    """Room for the outcome of `within`. It holds at most as many points as it has room for."""

    rows: Indices
    squared: Singles
    nodes: NDArray[np.uint64]
    scratch: Singles


@compiled
def new_ball(room: int) -> Ball:
    nodes, scratch = np.empty(_MAX_STEPS * COUNT, np.uint64), np.empty(COUNT, np.float32)
    return Ball(
        np.empty(room + COUNT, np.int32), np.empty(room + COUNT, np.float32), nodes, scratch
    )


@inlined
def _open(
    boxes: Singles,
    nodes: NDArray[np.uint64],
    top: np.uint64,
    x: float,
    y: float,
    z: float,
    limit: np.float32,
) -> np.uint64:
    """Replace the node at `top` with its descendants that the ball touches. Returns their end."""
    node = nodes[top]
    touched = lanes_within(_to_boxes(boxes, node, x, y, z), limit)
    while touched:
        nodes[top] = node * _COUNT + lowest_bit(touched)
        top, touched = top + _ONE, touched & (touched - _ONE)
    return top


@compiled
def within(tree: KdTree, x: float, y: float, z: float, radius: float, ball: Ball) -> int:
    """Put the points within `radius` into `ball` and count them. It stops when the room is full."""
    _, leaves, starts, boxes, root = tree
    rows, squared, nodes, scratch = ball
    limit, leaf_count = np.float32(min(radius, _LIMIT) ** 2), np.uint64(len(starts))
    room, count = np.uint64(len(rows) - COUNT), _ZERO
    nodes[0], top = root, _ONE
    while top and count < room:
        top -= _ONE
        if nodes[top] < leaf_count:
            top = _open(boxes, nodes, top, x, y, z, limit)
            continue
        leaf = nodes[top] - leaf_count
        distances = _to_points(leaves, leaf, x, y, z)[3]
        store(scratch, 0, distances)
        inside, start = lanes_within(distances, limit), np.uint64(starts[leaf])
        while inside:
            rows[count], squared[count] = start + lowest_bit(inside), scratch[lowest_bit(inside)]
            count, inside = count + _ONE, inside & (inside - _ONE)
    return as_int(count)


Moments = tuple[Any, ...]
"""Of points about a centre: their number, then the sums of x, y, z, xx, xy, xz, yy, yz and zz."""


@inlined
def with_point(sums: Moments, weight: Any, x: Any, y: Any, z: Any) -> Moments:
    n, sx, sy, sz, xx, xy, xz, yy, yz, zz = sums
    firsts = n + weight, sx + x, sy + y, sz + z
    return (*firsts, xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z)


@compiled
def moments_within(
    tree: KdTree, x: float, y: float, z: float, radius: float, ball: Ball
) -> Moments:
    """Of the points that `within` would find. Summing whole leaves is faster than listing them."""
    _, leaves, starts, boxes, root = tree
    rows, _, nodes, _ = ball
    limit, leaf_count = np.float32(min(radius, _LIMIT) ** 2), np.uint64(len(starts))
    zero = new_tally()
    sums: Moments = (zero, zero, zero, zero, zero, zero, zero, zero, zero, zero)
    nodes[0], top, count = root, _ONE, np.float32(0)
    while top and count < len(rows):
        top -= _ONE
        if nodes[top] < leaf_count:
            top = _open(boxes, nodes, top, x, y, z, limit)
            continue
        dx, dy, dz, squared = _to_points(leaves, nodes[top] - leaf_count, x, y, z)
        inside = squared <= limit
        sums = with_point(sums, inside, inside * dx, inside * dy, inside * dz)
        count = total(sums[0])
    _, sx, sy, sz, xx, xy, xz, yy, yz, zz = sums
    firsts = count, total(sx), total(sy), total(sz)
    return (*firsts, total(xx), total(xy), total(xz), total(yy), total(yz), total(zz))
