"""Poses from a view from above: every heading is tried, and pairs of points vote for the shift.

This is the global search for 2D scans. In 3D it takes over where features fail because all
planes look alike: the commonest normal, such as the ground's, says which way is up.
"""

import numpy as np

from icp_registration.arrays import Floats, Indices, Mask, Singles
from icp_registration.compiled import compiled
from icp_registration.geometry import normal_modes, se3, voxels
from icp_registration.geometry.patches import ROD
from icp_registration.geometry.sampling import spread_rows
from icp_registration.registration.search.keypoints import Keypoints

_SECTORS = 36
"""Of the half turn that a normal's bearing can take."""
_VOTERS = 120
_PEAKS_A_HEADING = 4
_MOST_POSES = 120
_MOST_CELLS = 1500
"""Along one side of the ballot."""


def planar_poses(source: Keypoints, reference: Keypoints, start: Floats, near: Mask) -> Floats:
    """(K, 4, 4) local poses that differ from `start` in x, y and yaw, `near` in the reference."""
    poses = _from_above(source, start[:3, :3], reference, np.eye(3), near)
    poses[:, 2, 3] = start[2, 3]
    return poses


def upright_poses(source: Keypoints, reference: Keypoints, near: Mask) -> Floats:
    """(K, 4, 4) local poses that lay the source's commonest normal along one of the reference's."""
    ours = normal_modes.modes(source.patches, source.trust, 1)
    theirs = normal_modes.modes(reference.patches, reference.trust * near, 3)
    found = [np.empty((0, 4, 4))]
    for up in ours:
        for level in map(normal_modes.frame_around, theirs):
            for turn in normal_modes.frame_around(up), normal_modes.frame_around(-up):
                poses = _from_above(source, turn, reference, level, near)[: _MOST_POSES // 3]
                floors = _facing_up(source, turn), _facing_up(reference, level, near)
                poses[:, 2, 3] = _heights(*floors, poses, turn, source.size)
                found.append(se3.from_parts(level.T, np.zeros(3)) @ poses)
    return np.concatenate(found)


def _turned(keypoints: Keypoints, turn: Floats) -> tuple[Floats, Floats]:
    return np.einsum("ij,jn->ni", turn, keypoints.columns), np.einsum(
        "ij,jn->ni", turn, keypoints.patches[:3]
    )


def _facing_up(keypoints: Keypoints, turn: Floats, near: Mask | bool = True) -> Floats:
    points, normals = _turned(keypoints, turn)
    return points[(np.abs(normals[:, 2]) > 0.9) & near]


def _outline(keypoints: Keypoints, turn: Floats, size: float, near: Mask | bool = True) -> Floats:
    """The walls from above, as rows of x, y and the sector of the normal's bearing."""
    points, normals = _turned(keypoints, turn)
    points[:, 2] = np.arctan2(normals[:, 1], normals[:, 0]) % np.pi * (_SECTORS / np.pi)
    walls = (np.hypot(normals[:, 0], normals[:, 1]) > 0.8) & near
    if not keypoints.surface.flat:
        # At this scale a pole has no normal to speak of. It is a stack of points, facing all ways.
        rough = ((keypoints.trust < 0.5) | (keypoints.patches[ROD] > 0)) & near
        places, owners = voxels.voxel_owners(points * (1, 1, 0), rough, np.zeros(3), size)
        posts = places[np.bincount(owners) >= 3]
        posts = (posts[:, None] + np.outer(np.arange(3, _SECTORS, 6), (0, 0, 1))).reshape(-1, 3)
        points, walls = np.vstack([points, posts]), np.append(walls, np.ones(len(posts), np.bool_))
    stretch = np.array([1 / size, 1 / size, 1 / 4])
    return voxels.voxel_means(points * stretch, walls, np.zeros(3), 1.0) / stretch


def _from_above(
    source: Keypoints, turn: Floats, reference: Keypoints, level: Floats, near: Mask
) -> Floats:
    """Poses from the source to the reference turned by `level`, most votes first, at height 0."""
    radius = source.surface.radius
    cell = max(1.5 * source.size, radius / 14)
    theirs = _outline(reference, level, cell * 0.7, near)
    ours = _outline(source, turn, cell * 0.7)
    ours = ours[np.hypot(ours[:, 0], ours[:, 1]) < 2.5 * radius]
    if min(len(ours), len(theirs)) < 3:
        return np.empty((0, 4, 4))
    low, high = np.quantile(theirs[:, :2], [0.001, 0.999], axis=0)
    low, high = low - radius, high + radius
    cell = max(cell, float((high - low).max()) / _MOST_CELLS)
    theirs = theirs[np.argsort(theirs[:, 2], kind="stable")]
    starts = np.searchsorted(theirs[:, 2], np.arange(_SECTORS + 1)).astype(np.int32)
    width, height = ((high - low) / cell).astype(int) + 1
    peaks = _vote(
        ours[spread_rows(len(ours), _VOTERS)] / (cell, cell, 1),
        np.ascontiguousarray(((theirs[:, :2] - low) / cell).T, np.float32),
        starts,
        width,
        height,
    )
    x, y, yaw, _ = peaks[np.argsort(-peaks[:, 3], kind="stable")[:_MOST_POSES]].T
    poses = np.tile(np.eye(4), (len(x), 1, 1))
    poses[:, 0, 0] = poses[:, 1, 1] = np.cos(yaw)
    poses[:, 1, 0], poses[:, 0, 1] = np.sin(yaw), -np.sin(yaw)
    poses[:, :2, 3] = low + np.column_stack([x, y]) * cell
    return poses @ se3.from_parts(turn, np.zeros(3))


@compiled
def _vote(ours: Floats, theirs: Singles, starts: Indices, width: int, height: int) -> Floats:
    """Rows of x, y, yaw and votes for the peaks of each heading. Lengths are in cells."""
    peaks = np.zeros((2 * _SECTORS * _PEAKS_A_HEADING, 4))
    # Each cell holds its votes in the high byte and its last voter in the low: one vote a voter.
    ballot, cells = np.empty(width * height + 1, np.uint16), np.empty(theirs.shape[1], np.uint32)
    spoiled, columns, rows = np.int32(width * height), np.float32(width), np.float32(height)
    for heading in range(2 * _SECTORS):
        yaw = heading * np.pi / _SECTORS
        cos, sin = np.cos(yaw), np.sin(yaw)
        ballot[:] = 0
        for voter in range(len(ours)):
            x = np.float32(cos * ours[voter, 0] - sin * ours[voter, 1])
            y = np.float32(sin * ours[voter, 0] + cos * ours[voter, 1])
            mark = np.uint16(voter + 1)
            for offset in range(-3, 4):
                sector = (int(ours[voter, 2]) + heading + offset) % _SECTORS
                xs, ys = theirs[0, starts[sector] : starts[sector + 1]], theirs[1, starts[sector] :]
                for j in range(len(xs)):
                    column, row = xs[j] - x, ys[j] - y
                    inside = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
                    cell = np.int32(np.int32(row) * np.int32(width) + np.int32(column))
                    cells[j] = cell if inside else spoiled
                for j in range(len(xs)):
                    held = ballot[cells[j]]
                    ballot[cells[j]] = (
                        held if held & 0xFF == mark else (held & 0xFF00) + 0x100 + mark
                    )
        ballot[spoiled] = 0
        for rank in range(_PEAKS_A_HEADING):
            most = np.uint16(0)
            for k in range(len(ballot)):
                most = max(most, ballot[k])
            place = 0
            while ballot[place] != most:
                place += 1
            row, column = divmod(place, width)
            peak = peaks[heading * _PEAKS_A_HEADING + rank]
            peak[0], peak[1], peak[2], peak[3] = column + 0.5, row + 0.5, yaw, most >> 8
            for cleared in range(max(row - 1, 0), min(row + 2, height)):
                ballot[
                    cleared * width + max(column - 1, 0) : cleared * width + min(column + 2, width)
                ] = 0
    return peaks


@compiled
def _heights(ours: Floats, theirs: Floats, poses: Floats, turn: Floats, size: float) -> Floats:
    """For each pose, the rise that puts most of our level patches onto theirs."""
    heights = np.zeros(len(poses))
    if not len(ours) or not len(theirs):
        return heights
    bins, stride = 512, len(ours) // 24 + 1
    for k in range(len(poses)):
        cos = (
            poses[k, 0, 0] * turn[0, 0] + poses[k, 0, 1] * turn[0, 1] + poses[k, 0, 2] * turn[0, 2]
        )
        sin = (
            poses[k, 1, 0] * turn[0, 0] + poses[k, 1, 1] * turn[0, 1] + poses[k, 1, 2] * turn[0, 2]
        )
        votes, sums = np.zeros(bins), np.zeros(bins)
        for i in range(0, len(ours), stride):
            x = cos * ours[i, 0] - sin * ours[i, 1] + poses[k, 0, 3]
            y = sin * ours[i, 0] + cos * ours[i, 1] + poses[k, 1, 3]
            for j in range(len(theirs)):
                if (theirs[j, 0] - x) ** 2 + (theirs[j, 1] - y) ** 2 < 2 * size * size:
                    rise = theirs[j, 2] - ours[i, 2]
                    for shared in range(2):  # Two bins, so that none is split at its edge.
                        place = (int(np.floor(rise / size)) + shared) % bins
                        votes[place] += 1
                        sums[place] += rise
        best = np.argmax(votes)
        heights[k] = sums[best] / max(votes[best], 1)
    return heights
