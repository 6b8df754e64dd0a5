"""The voxel grid: one pass through an open-addressing hash table, for clouds of any extent."""

import numpy as np
from numpy.typing import NDArray

from icp_registration.arrays import Coordinates, Floats, Indices, Mask, Singles
from icp_registration.compiled import compiled, frozen, inlined

# The factors are the inverse powers of the root of x⁴ = x + 1, which spread a 3D lattice evenly.
# A cell's key is a sum of its three indices times large odd numbers. It packs no bit fields, so
# it spans four billion cells an axis, and two of ten million share a key once in 400,000 clouds.
_X, _Y, _Z = map(np.uint64, (0xD1B54A32D192ED03, 0xABC98388FB8FAC03, 0x8CB92BA72F3D8DD7))
# Adding this to a whole float64 leaves the integer in its low bits, and cannot overflow.
_TO_BITS = 1.5 * 2.0**52
_BLOCK = 256
_NO_OWNERS = np.empty(0, np.int32)


def voxel_means(points: Coordinates, keep: Mask, centre: Floats, size: float) -> Floats:
    """The mean of the kept points in each voxel, relative to `centre`, in order of appearance.

    `centre` lies in the middle of a voxel.
    """
    return _voxel_means(frozen(points).reshape(-1), keep, centre, float(size), _NO_OWNERS)


def voxel_owners(
    points: Coordinates, keep: Mask, centre: Floats, size: float
) -> tuple[Floats, Indices]:
    """`voxel_means`, and the voxel of each kept point."""
    owners = np.empty(len(points), np.int32)
    return _voxel_means(frozen(points).reshape(-1), keep, centre, float(size), owners), owners[keep]


def voxel_means_with(
    points: Coordinates, keep: Mask, centre: Floats, size: float, values: Singles
) -> tuple[Floats, Floats]:
    """`voxel_means`, and the mean of `values` in each voxel."""
    owners = np.empty(len(points), np.int32)
    means = _voxel_means(frozen(points).reshape(-1), keep, centre, float(size), owners)
    return means, _means_of(values, owners, len(means))


@compiled
def _means_of(values: Singles, owners: Indices, count: int) -> Floats:
    sums = np.zeros((count + 1, 2))
    for i in range(len(values)):
        at = np.uint32(owners[i] + 1)
        sums[at, 0], sums[at, 1] = sums[at, 0] + values[i], sums[at, 1] + 1
    means = np.empty(count)
    for row in range(count):
        means[row] = sums[row + 1, 0] / sums[row + 1, 1]
    return means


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
def _cell(offset: float, per_size: float) -> np.uint64:
    bits = np.float64(np.floor(offset * per_size + 0.5) + _TO_BITS).view(np.uint64)
    return np.uint64(np.uint32(bits))  # A 32-bit factor is cheaper to multiply in a vector.


@compiled
def _voxel_means(
    xyz: Coordinates, keep: Mask, centre: Floats, size: float, owners: Indices
) -> Floats:
    # Voxel 0 collects the points that are not kept, and marks an empty slot in the table. Only
    # the rows that get written cost memory.
    keys, sums = np.empty(len(keep) + 1, np.uint64), np.empty(4 * (len(keep) + 1))
    sums[:4] = 0.0
    bits = 10
    while bits < 17 and (1 << bits) < len(keep):
        bits += 1
    table = np.zeros(1 << bits, np.uint32)
    block_keys, block_voxels = np.empty(_BLOCK, np.uint64), np.empty(_BLOCK, np.uint32)
    cx, cy, cz, per_size = centre[0], centre[1], centre[2], 1 / size
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    count = 0
    # Three short loops over each block beat one long one: the first vectorises, and the others
    # do not wait for its arithmetic after each mispredicted branch.
    for start in range(0, len(keep), _BLOCK):
        if 3 * (count + _BLOCK) > len(table):
            bits += 2
            table = _table_of(keys, count, bits)
        shift, last_slot = np.uint64(64 - bits), np.uint64(len(table) - 1)
        block, kept = xyz[3 * start :], keep[start : start + _BLOCK]
        length = np.uint64(len(kept))
        for i in range(length):
            block_keys[i] = (
                _cell(block[three * i] - cx, per_size) * _X
                + _cell(block[three * i + one] - cy, per_size) * _Y
                + _cell(block[three * i + two] - cz, per_size) * _Z
            )
        for i in range(length):
            block_voxels[i] = 0
            if kept[i]:
                key = block_keys[i]
                slot = key >> shift
                voxel = table[slot]
                while voxel and keys[voxel] != key:
                    slot = (slot + one) & last_slot
                    voxel = table[slot]
                if not voxel:
                    count += 1
                    voxel = np.uint32(count)
                    table[slot], keys[voxel] = voxel, key
                    at = four * voxel
                    sums[at] = sums[at + one] = sums[at + two] = sums[at + three] = 0.0
                block_voxels[i] = voxel
        for i in range(length):
            at = four * block_voxels[i]
            x = sums[at] + (block[three * i] - cx)
            y = sums[at + one] + (block[three * i + one] - cy)
            z = sums[at + two] + (block[three * i + two] - cz)
            sums[at], sums[at + one], sums[at + two], sums[at + three] = (
                x,
                y,
                z,
                sums[at + three] + 1,
            )
        if len(owners):
            for k in range(len(kept)):
                owners[start + k] = block_voxels[k] - 1
    means = np.empty((count, 3))
    for row in range(count):
        share = 1 / sums[4 * row + 7]
        for axis in range(3):
            means[row, axis] = sums[4 * row + 4 + axis] * share
    return means


@compiled
def _table_of(keys: NDArray[np.uint64], count: int, bits: int) -> NDArray[np.uint32]:
    table = np.zeros(1 << bits, np.uint32)
    for voxel in range(1, count + 1):
        slot = np.int64(keys[voxel] >> np.uint64(64 - bits))
        while table[slot]:
            slot = (slot + 1) & (len(table) - 1)
        table[slot] = voxel
    return table
