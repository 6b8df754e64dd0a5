"""Measuring a cloud by a few of its points."""

import numpy as np

from icp_registration.arrays import Coordinates, Floats, Indices, Mask, Singles
from icp_registration.compiled import compiled, frozen

_CENTRE_POINTS = 255
_BLOCK = 128


@compiled
def spread_rows(total: int, count: int) -> Indices:
    """`count` of `total` rows at even steps, or all of them."""
    rows = np.empty(min(count, total), np.int32)
    for i in range(len(rows)):
        rows[i] = (i + 0.5) * (total / len(rows))
    return rows


@compiled
def quantile(values: Floats, share: float) -> float:
    """The value above this share of the others. It reorders them, as Hoare's selection does."""
    rank, low, high = int(share * len(values)), 0, len(values)
    while True:
        pivot, edge = values[rank], low
        for i in range(low, high):  # It always swaps, so no branch is mispredicted.
            values[i], values[edge] = values[edge], values[i]
            edge += values[edge] < pivot
        if rank < edge:
            high = edge
            continue
        for i in range(edge, high):
            values[i], values[edge] = values[edge], values[i]
            edge += not values[edge] > pivot
        if rank < edge:
            return pivot
        low = edge


def centre_and_size(points: Coordinates, keep: Mask) -> tuple[Floats, float]:
    """The median of the kept points and their median distance from it. Strays move neither."""
    rows = _spread_among(keep)
    if not len(rows):
        return np.zeros(3), 0.0
    return _centre_and_size(frozen(points.take(rows, axis=0), np.float64))


@compiled
def _spread_among(keep: Mask) -> Indices:
    """The same points as if the others had never been there, so that those change nothing."""
    counts = np.zeros(len(keep) // _BLOCK + 1, np.int32)
    total = 0
    for block in range(len(counts)):
        part, count = keep[block * _BLOCK : (block + 1) * _BLOCK].view(np.uint8), np.uint8(0)
        for i in range(len(part)):
            count = np.uint8(count + part[i])
        counts[block], total = count, total + int(count)
    rows = spread_rows(total, _CENTRE_POINTS)
    row = before = 0  # `before` kept points precede `row`.
    for k in range(len(rows)):
        while before + keep[row] <= rows[k]:
            if row % _BLOCK == 0 and before + counts[row // _BLOCK] <= rows[k]:
                row, before = row + _BLOCK, before + counts[row // _BLOCK]
            else:
                row, before = row + 1, before + keep[row]
        rows[k] = row
    return rows


@compiled
def _centre_and_size(points: Floats) -> tuple[Floats, float]:
    centre, values, squared = np.empty(3), np.empty(len(points)), np.zeros(len(points))
    for axis in range(3):
        for i in range(len(points)):
            values[i] = points[i, axis]
        centre[axis] = quantile(values, 0.5)
        for i in range(len(points)):
            squared[i] += (points[i, axis] - centre[axis]) ** 2
    return centre, np.sqrt(quantile(squared, 0.5))


@compiled
def rms_radius(points: Singles) -> float:
    """The RMS distance from the origin, with stray points pulled in."""
    stride = len(points) // 256 + 1
    squared = np.zeros((len(points) - 1) // stride + 1)
    for i in range(len(squared)):
        for axis in range(3):
            squared[i] += np.float64(points[i * stride, axis]) ** 2
    limit, total = 100 * quantile(squared, 0.5), 0.0
    for value in squared:
        total += min(value, limit)
    return np.sqrt(total / len(squared))


@compiled
def columns_of(points: Singles, rows: Indices) -> Singles:
    """These rows of (N, 3) points, as (3, K)."""
    columns = np.empty((3, len(rows)), np.float32)
    for i in range(len(rows)):
        row = np.uint32(rows[i])
        columns[0, i], columns[1, i], columns[2, i] = points[row, 0], points[row, 1], points[row, 2]
    return columns


@compiled
def spread_in_ball(
    rows: Indices, columns: Singles, centre: Floats, radius: float, count: int
) -> Indices:
    """At most `count` of the `rows`, whose points are `columns`, spread over a ball."""
    inside, found = np.empty(len(rows), np.int32), 0
    for i in range(len(rows)):
        x, y, z = columns[0, i] - centre[0], columns[1, i] - centre[1], columns[2, i] - centre[2]
        inside[found] = rows[i]
        found += x * x + y * y + z * z < radius * radius
    chosen = spread_rows(found, count)
    for i in range(len(chosen)):
        chosen[i] = inside[chosen[i]]
    return chosen
