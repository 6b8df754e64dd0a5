"""Upright boxes, cylinders and spheres: where rays meet them, and points on their surfaces."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from icp_registration.arrays import Floats, Indices, Mask
from icp_registration.compiled import compiled, frozen, inlined

_TOUCHING = 1e-9


class Shape(IntEnum):
    SHELL = 0
    """A hollow box: a room seen from within or, with no height, the ground."""
    BOX = 1
    CYLINDER = 2
    SPHERE = 3


class Solid(NamedTuple):
    shape: Shape
    centre: ArrayLike
    size: ArrayLike
    """Full extents along its own axes."""
    yaw: float = 0.0


class Solids(NamedTuple):
    """Many solids, one row each."""

    shapes: Indices
    centres: Floats
    halves: Floats
    headings: Floats
    """The cosine and sine of each yaw."""


def pack(solids: Sequence[Solid]) -> Solids:
    shapes, centres, sizes, yaws = zip(*solids, strict=True)
    return Solids(
        np.array(shapes, dtype=np.int32),
        np.array(centres, dtype=np.float64),
        np.array(sizes, dtype=np.float64) / 2,
        np.column_stack([np.cos(yaws), np.sin(yaws)]),
    )


def cast(solids: Solids, poses: Floats, azimuths: Floats, elevations: Floats) -> Floats:
    """(elevations, azimuths) ranges, infinite for a miss. Each azimuth has its own 4×4 pose."""
    return _cast(solids, *(frozen(a, np.float64) for a in (poses, azimuths, elevations)))


def sample(solids: Solids, density: float, rng: np.random.Generator) -> Floats:
    """Uniform random points, `density` a square metre, on the surfaces that nothing covers."""
    parts = []
    for index, (shape, centre, half, (cos, sin)) in enumerate(zip(*solids, strict=True)):
        local = _surface(shape, half, density, rng)
        points = centre + local @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        if shape != Shape.SHELL:
            points = points[points[:, 2] > _TOUCHING]
        parts.append(points[~_covered(solids, points, index)])
    return np.concatenate(parts)


def _surface(shape: int, half: Floats, density: float, rng: np.random.Generator) -> Floats:
    def count(area: float) -> int:
        return int(rng.poisson(area * density))

    radius = half[0]
    if shape == Shape.SPHERE:
        directions = rng.normal(size=(count(4 * np.pi * radius**2), 3))
        return radius * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    faces = []
    for axis in (2,) if shape == Shape.CYLINDER else (0, 1, 2):
        for side in {-half[axis], half[axis]}:
            face = rng.uniform(-half, half, (count(4 * np.delete(half, axis).prod()), 3))
            face[:, axis] = side
            faces.append(face)
    points = np.concatenate(faces)
    if shape == Shape.CYLINDER:
        caps = points[np.hypot(points[:, 0], points[:, 1]) < radius]
        turn = rng.uniform(0, 2 * np.pi, count(4 * np.pi * radius * half[2]))
        height = rng.uniform(-half[2], half[2], len(turn))
        mantle = np.column_stack([radius * np.cos(turn), radius * np.sin(turn), height])
        return np.concatenate([caps, mantle])
    return points


@compiled
def _covered(solids: Solids, points: Floats, owner: int) -> Mask:
    """Which points lie in or against a solid other than `owner`."""
    shapes, centres, halves, headings = solids
    covered = np.zeros(len(points), np.bool_)
    for s in range(len(shapes)):
        if s == owner or shapes[s] == Shape.SHELL:
            continue
        cos, sin = headings[s, 0], headings[s, 1]
        for i in range(len(points)):
            x, y = _unturned(points[i, 0] - centres[s, 0], points[i, 1] - centres[s, 1], cos, sin)
            x, y = abs(x) / halves[s, 0], abs(y) / halves[s, 1]
            z = abs(points[i, 2] - centres[s, 2]) / halves[s, 2]
            if shapes[s] == Shape.BOX:
                depth = max(x, y, z)
            elif shapes[s] == Shape.CYLINDER:
                depth = max(x * x + y * y, z)
            else:
                depth = x * x + y * y + z * z
            covered[i] |= depth < 1 + _TOUCHING
    return covered


@compiled
def _cast(solids: Solids, poses: Floats, azimuths: Floats, elevations: Floats) -> Floats:
    shapes, centres, halves, headings = solids
    ranges = np.full((len(azimuths), len(elevations)), np.inf)
    outward, upward = np.cos(elevations), np.sin(elevations)
    for column in range(len(azimuths)):
        pose, up = poses[column], poses[column, :3, 2]
        ahead = pose[:3, 0] * np.cos(azimuths[column]) + pose[:3, 1] * np.sin(azimuths[column])
        across = np.cross(up, ahead)
        for s in range(len(shapes)):
            cos, sin = headings[s, 0], headings[s, 1]
            hx, hy, hz = halves[s, 0], halves[s, 1], halves[s, 2]
            x, y = _unturned(pose[0, 3] - centres[s, 0], pose[1, 3] - centres[s, 1], cos, sin)
            z = pose[2, 3] - centres[s, 2]
            # A column's rays share a plane, which misses the bounding box of nearly every solid.
            nx, ny = _unturned(across[0], across[1], cos, sin)
            reach = abs(nx) * hx + abs(ny) * hy + abs(across[2]) * hz
            if abs(nx * x + ny * y + across[2] * z) > reach:
                continue
            ax, ay = _unturned(ahead[0], ahead[1], cos, sin)
            ux, uy = _unturned(up[0], up[1], cos, sin)
            for beam in range(len(elevations)):
                out, rise = outward[beam], upward[beam]
                dx, dy = out * ax + rise * ux, out * ay + rise * uy
                dz = out * ahead[2] + rise * up[2]
                if shapes[s] == Shape.SPHERE:
                    enter, leave = _ball(x, y, z, dx, dy, dz, hx)
                elif shapes[s] == Shape.CYLINDER:
                    enter, leave = _both(_ball(x, y, 0.0, dx, dy, 0.0, hx), _slab(z, dz, hz))
                else:
                    walls = _both(_slab(x, dx, hx), _slab(y, dy, hy))
                    enter, leave = _both(walls, _slab(z, dz, hz))
                if enter <= leave and leave > 0:
                    ranges[column, beam] = min(ranges[column, beam], enter if enter > 0 else leave)
    return ranges.T


@inlined
def _unturned(x: float, y: float, cos: float, sin: float) -> tuple[float, float]:
    return cos * x + sin * y, cos * y - sin * x


@inlined
def _slab(start: float, direction: float, half: float) -> tuple[float, float]:
    """The stretch of a ray that lies between two parallel planes."""
    first, second = (-half - start) / direction, (half - start) / direction
    return min(first, second), max(first, second)


@inlined
def _ball(
    x: float, y: float, z: float, dx: float, dy: float, dz: float, radius: float
) -> tuple[float, float]:
    """The stretch of a ray that lies within `radius` of the origin. NaN for a miss."""
    a, b = dx * dx + dy * dy + dz * dz, x * dx + y * dy + z * dz
    root = np.sqrt(b * b - a * (x * x + y * y + z * z - radius * radius))
    return (-b - root) / a, (-b + root) / a


@inlined
def _both(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    """The overlap of two stretches. NaN in the first stays NaN."""
    enter = second[0] if second[0] > first[0] else first[0]
    return enter, second[1] if second[1] < first[1] else first[1]
