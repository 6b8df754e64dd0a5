"""The voxel grid: one pass through an open-addressing hash table, for clouds of any extent."""

import numpy as np

from icp_registration.arrays import Coordinates, Floats, Indices, Mask
from icp_registration.compiled import compiled, frozen, inlined

# A cell's key is a sum of its three indices times large odd numbers. It packs no bit fields, so
# no extent overflows it, and two of ten million cells share a key once in 400,000 clouds.
_X, _Y, _Z = map(np.uint64, (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93))
# Adding this to a whole float64 leaves the integer in its low bits, and cannot overflow.
_TO_BITS = 1.5 * 2.0**52
_NO_OWNERS = np.empty(0, np.int32)


def voxel_means(points: Coordinates, keep: Mask, centre: Floats, size: float) -> Floats:
    """The mean of the kept points in each voxel, relative to `centre`, in order of appearance.

    `centre` lies in the middle of a voxel.
    """
    return _voxel_means(frozen(points), keep, centre, float(size), _NO_OWNERS)


def voxel_owners(
    points: Coordinates, keep: Mask, centre: Floats, size: float
) -> tuple[Floats, Indices]:
    """`voxel_means`, and the voxel of each kept point."""
    owners = np.empty(len(points), np.int32)
    return _voxel_means(frozen(points), keep, centre, float(size), owners), owners[keep]


def mean_by_owner(owners: Indices, values: Coordinates) -> Floats:
    """The mean in each voxel of an (N,) or (N, K) attribute."""
    if values.ndim > 1:
        return np.column_stack([mean_by_owner(owners, column) for column in values.T])
    return np.bincount(owners, values) / np.bincount(owners)


def size_for_count(
    points: Coordinates, keep: Mask, centre: Floats, size: float, count: int
) -> float:
    """The voxel size that leaves about `count` points, searched from a first `size`."""
    dimension = 2.0  # Most clouds are surfaces. Later rounds measure how the count falls.
    found = len(voxel_means(points, keep, centre, size))
    for _ in range(8):
        factor = float(np.clip((found / count) ** (1 / dimension), 1 / 4, 4))
        size *= factor
        if 0.6 < found / count < 1.6:
            break
        before, found = found, len(voxel_means(points, keep, centre, size))
        dimension = float(np.clip(np.log(before / found) / np.log(factor), 0.8, 3))
    return size


@inlined
def _first_slot(key: np.uint64, bits: int) -> np.uint64:
    return ((key ^ (key >> np.uint64(32))) * _X) >> np.uint64(64 - bits)


@inlined
def _cell(offset: float, per_size: float) -> np.uint64:
    return np.float64(np.floor(offset * per_size + 0.5) + _TO_BITS).view(np.uint64)


@compiled
def _voxel_means(
    points: Coordinates, keep: Mask, centre: Floats, size: float, owners: Indices
) -> Floats:
    # Row 0 is unused, so that a zero in the table means an empty slot. Only the rows that get
    # written cost memory.
    keys = np.empty(len(points) + 1, np.uint64)
    sums = np.empty((len(points) + 1, 4))
    bits = 8
    while bits < 17 and (1 << bits) < len(points):
        bits += 1
    cx, cy, cz, per_size = centre[0], centre[1], centre[2], 1 / size
    one = np.uint64(1)
    count = start = 0
    while start < len(points):  # Each round fills a quarter of a table, then takes a larger one.
        table = np.zeros(1 << bits, np.uint32)
        last_slot = np.uint64(len(table) - 1)
        for known in range(1, count + 1):
            slot = _first_slot(keys[known], bits)
            while table[slot]:
                slot = (slot + one) & last_slot
            table[slot] = known
        resume = len(points)
        for i in range(np.uint64(start), np.uint64(len(points))):
            if not keep[i]:
                continue
            x, y, z = points[i, 0] - cx, points[i, 1] - cy, points[i, 2] - cz
            key = _cell(x, per_size) * _X + _cell(y, per_size) * _Y + _cell(z, per_size) * _Z
            slot = _first_slot(key, bits)
            voxel = table[slot]
            while voxel and keys[voxel] != key:
                slot = (slot + one) & last_slot
                voxel = table[slot]
            if voxel:
                sums[voxel, 0] += x
                sums[voxel, 1] += y
                sums[voxel, 2] += z
                sums[voxel, 3] += 1.0
            elif 4 * count >= len(table):
                resume = np.int64(i)
                break
            else:
                count += 1
                voxel = np.uint32(count)
                table[slot], keys[voxel] = voxel, key
                sums[voxel, 0], sums[voxel, 1], sums[voxel, 2], sums[voxel, 3] = x, y, z, 1.0
            if len(owners):
                owners[i] = voxel - 1
        start, bits = resume, bits + 2
    means = np.empty((count, 3))
    for row in range(count):
        share = 1 / sums[row + 1, 3]
        for axis in range(3):
            means[row, axis] = sums[row + 1, axis] * share
    return means
