"""Building a balanced, implicit KD-tree. `neighbours.py` searches it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icp_registration import lanes
from icp_registration.arrays import Coordinates, Indices, Singles
from icp_registration.compiled import as_int, compiled, inlined

LEAF_SIZE = lanes.COUNT
_STEP = 5
"""Levels that a search goes down at once, to as many nodes as there are lanes."""
FAR = np.float32(1e18)
"""Pads the leaves and the boxes: farther than any point, yet its square is finite."""


class KdTree(NamedTuple):
    """Node 1 is the root, and node `n` has children `2n` and `2n + 1`. The last half are leaves."""

    points: Singles
    """(N, 3) in leaf order, so that neighbours in the array are neighbours in space."""
    leaves: Singles
    """The same points leaf by leaf: 32 of x, of y and of z, for vector loads."""
    starts: Indices
    """Each leaf's first row in `points`."""
    boxes: Singles
    """The low x, y, z and the high x, y, z of the nodes' points, 32 nodes at a time.

    Block `n` holds the nodes `32n` to `32n + 31`, which are `n`'s descendants five levels down.
    """
    root: int
    """The block to start from. Block 0 holds only the level from which such steps end at leaves."""


def build(points: Coordinates) -> tuple[KdTree, Indices]:
    """Index finite (N, 3) points near the origin. Also returns each row's place in `points`."""
    *parts, order = _build(np.ascontiguousarray(points, np.float32))
    return KdTree._make(parts), order


@compiled
def _build(given: Singles) -> tuple[Singles, Singles, Indices, Singles, int, Indices]:
    count, depth = len(given), 0
    while LEAF_SIZE << depth < count:
        depth += 1
    leaf_count = 1 << depth
    # A row is x, y, z and its place in `given`: sixteen bytes that move as two words.
    rows = np.empty(4 * count, np.float32)
    places, words = rows.view(np.int32), rows.view(np.uint64)
    for i in range(count):
        for axis in range(3):
            rows[4 * i + axis] = given[i, axis]
        places[4 * i + 3] = i

    for level in range(depth):
        for k in range(1 << level):
            low, high = k * count >> level, (k + 1) * count >> level
            middle = (2 * k + 1) * count >> (level + 1)
            _select(rows, words, _widest_axis(rows, low, high), low, high, middle)

    points, order = np.empty((count, 3), np.float32), np.empty(count, np.int32)
    leaves = np.full(leaf_count * 3 * LEAF_SIZE, FAR, np.float32)
    starts, boxes = np.empty(leaf_count, np.int32), np.empty((2 * leaf_count, 6), np.float32)
    for leaf in range(leaf_count):
        low, high = leaf * count >> depth, (leaf + 1) * count >> depth
        starts[leaf] = low
        for i in range(low, high):
            order[i] = places[4 * i + 3]
        for axis in range(3):
            least, most = FAR, -FAR
            for i in range(low, high):
                value = rows[4 * i + axis]
                points[i, axis] = leaves[(3 * leaf + axis) * LEAF_SIZE + i - low] = value
                least, most = min(least, value), max(most, value)
            boxes[leaf_count + leaf, axis], boxes[leaf_count + leaf, 3 + axis] = least, most
    for node in range(leaf_count - 1, 0, -1):
        for axis in range(3):
            boxes[node, axis] = min(boxes[2 * node, axis], boxes[2 * node + 1, axis])
            boxes[node, 3 + axis] = max(boxes[2 * node, 3 + axis], boxes[2 * node + 1, 3 + axis])

    blocks = np.full(max(2 * leaf_count, LEAF_SIZE) * 6, FAR, np.float32)
    for level in range(depth % _STEP, depth + 1, _STEP):
        for node in range(1 << level, 2 << level):
            block, lane = divmod(node, LEAF_SIZE)
            for side in range(6):
                blocks[(6 * block + side) * LEAF_SIZE + lane] = boxes[node, side]
    return points, leaves, starts, blocks, int(depth > 0 and depth % _STEP == 0), order


@inlined
def _widest_axis(rows: Singles, low: int, high: int) -> int:
    """Judged from about sixteen rows, which chooses nearly as well as all of them."""
    widest, width = 0, np.float32(-1)
    stride = (high - low) // 16
    for axis in range(3):
        least, most = FAR, -FAR
        for k in range(16):
            value = rows[4 * (low + k * stride) + axis]
            least, most = min(least, value), max(most, value)
        if most - least > width:
            widest, width = axis, most - least
    return widest


@inlined
def _select(
    rows: Singles, words: NDArray[np.uint64], axis: int, low: int, high: int, rank: int
) -> None:
    """Quickselect: put the row of this rank in its place, with none larger before it."""
    draw = 12345
    while high - low > 1:
        draw = (draw * 1103515245 + 12345) & 0x7FFFFFFF  # Fixed places fail on sorted patterns.
        third = (high - low) // 3
        first = low + (draw * third >> 31)
        a, b = rows[4 * first + axis], rows[4 * (first + third) + axis]
        pivot = max(min(a, b), min(max(a, b), rows[4 * (first + 2 * third) + axis]))
        edge = _partition(rows, words, axis, low, high, pivot)
        if edge == low:  # Nothing is smaller, so set the pivot's equals apart.
            edge = _partition(rows, words, axis, low, high, np.nextafter(pivot, FAR))
            if rank < edge:
                return
        if rank < edge:
            high = edge
        else:
            low = edge


@inlined
def _partition(
    rows: Singles, words: NDArray[np.uint64], axis: int, low: int, high: int, pivot: np.float32
) -> int:
    """Move the rows below `pivot` to the front. It always swaps, so no branch is mispredicted."""
    one, two, four = np.uint64(1), np.uint64(2), np.uint64(4)
    edge = np.uint64(low)
    for i in range(np.uint64(low), np.uint64(high)):
        below = rows[four * i + np.uint64(axis)] < pivot
        first, second = words[two * i], words[two * i + one]
        words[two * i], words[two * i + one] = words[two * edge], words[two * edge + one]
        words[two * edge], words[two * edge + one] = first, second
        edge += np.uint64(below)
    return as_int(edge)
