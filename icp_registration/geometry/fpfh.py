"""Fast point feature histograms (Rusu et al. 2009), for normals of unknown sign."""

import numpy as np

from icp_registration.arrays import Indices, Singles
from icp_registration.compiled import compiled, vectorised
from icp_registration.geometry.kdtree import KdTree
from icp_registration.geometry.neighbours import new_ball, within

_BINS = 11
LENGTH = 3 * _BINS
_ROOM = 1024
"""More than the voxels in any ball that is asked for."""
_BLOCK = 512


@compiled
def describe(tree: KdTree, patches: Singles, radius: float) -> Singles:
    """(N, 33) descriptors of the tree's points, from their (6, N) patches."""
    points = tree.points
    ball = new_ball(_ROOM)
    near, squared = ball.rows, ball.squared
    own = np.zeros((len(points), LENGTH), np.float32)
    top = np.float32(_BINS - 0.01)
    for i in range(len(points)):
        count = within(tree, points[i, 0], points[i, 1], points[i, 2], radius, ball)
        ux, uy, uz = patches[0, i], patches[1, i], patches[2, i]
        share = np.float32(1 / max(count - 1, 1))
        for k in range(count):
            if squared[k] == 0:
                continue
            j, per_length = np.uint32(near[k]), np.float32(1) / np.sqrt(squared[k])
            x = (points[j, 0] - points[i, 0]) * per_length
            y = (points[j, 1] - points[i, 1]) * per_length
            z = (points[j, 2] - points[i, 2]) * per_length
            nx, ny, nz = patches[0, j], patches[1, j], patches[2, j]
            # The other normal in the Darboux frame: u, v = d × u, w = u × v.
            rise, other_rise = ux * x + uy * y + uz * z, nx * x + ny * y + nz * z
            cosine = ux * nx + uy * ny + uz * nz
            per_level = np.float32(1) / np.sqrt(max(np.float32(1) - rise * rise, np.float32(1e-6)))
            twist = (
                nx * (y * uz - z * uy) + ny * (z * ux - x * uz) + nz * (x * uy - y * ux)
            ) * per_level
            bend = (other_rise - rise * cosine) * per_level
            # Flipping either normal changes only signs, so the sizes are what gets counted.
            own[i, np.uint32(min(abs(rise), np.float32(1)) * top)] += share
            own[i, _BINS + np.uint32(min(abs(twist), np.float32(1)) * top)] += share
            own[i, 2 * _BINS + np.uint32(min(abs(bend), np.float32(1)) * top)] += share
    descriptors = np.zeros_like(own)
    for i in range(len(points)):
        count = within(tree, points[i, 0], points[i, 1], points[i, 2], radius * 0.6, ball)
        row, share = descriptors[i], np.float32(0.5 / max(count, 1))
        for k in range(count):
            other = own[np.uint32(near[k])]
            for column in range(len(row)):
                row[column] += other[column]
        for column in range(LENGTH):
            # With roots, Euclidean distance weighs small bins as the Hellinger distance does.
            row[column] = np.sqrt(share * row[column] + np.float32(0.5) * own[i, column])
    return descriptors


@vectorised
def most_alike(queries: Singles, columns: Singles) -> tuple[Indices, Singles]:
    """For each of (N, 33) descriptors, the nearest of (33, M), and its squared distance."""
    found, best = np.zeros(len(queries), np.int32), np.full(len(queries), 1e9, np.float32)
    block, squared = np.full((LENGTH, _BLOCK), 1e3, np.float32), np.empty(_BLOCK, np.float32)
    keys = squared.view(np.uint32)
    for start in range(0, columns.shape[1], _BLOCK):
        size = min(_BLOCK, columns.shape[1] - start)
        for a in range(LENGTH):
            for j in range(size):
                block[a, j] = columns[a, start + j]
        for i in range(len(queries)):
            for j in range(size):
                squared[j] = 0
            for a in range(0, LENGTH, _BINS):
                for j in range(size):
                    total = squared[j]
                    for b in range(_BINS):
                        difference = block[a + b, j] - queries[i, a + b]
                        total += difference * difference
                    squared[j] = total
            least = np.uint32(0xFFFFFFFF)
            for j in range(size):
                least = min(least, np.uint32((keys[j] & ~np.uint32(_BLOCK - 1)) | np.uint32(j)))
            winner = least & np.uint32(_BLOCK - 1)
            if squared[winner] < best[i]:
                found[i], best[i] = start + winner, squared[winner]
    return found, best
