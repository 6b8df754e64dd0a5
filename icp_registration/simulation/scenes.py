"""Generated places, each with a clear route through it. The ground is z = 0."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.simulation.solids import Shape, Solid, Solids, pack, sample


@dataclass(frozen=True, eq=False)
class Scene:
    solids: Solids
    route: Callable[[float], Floats]
    """The sensor's pose `T_world_sensor` after so many metres, without a collision."""
    route_length: float

    def map(self, spacing: float = 0.1, noise: float = 0.0, seed: int = 0) -> Floats:
        """(N, 3) random points on every exposed surface, about `spacing` metres apart."""
        rng = np.random.default_rng(seed)
        points = sample(self.solids, spacing**-2, rng)
        return points + rng.normal(0, noise, points.shape)

    def drive(self, speed: float) -> Callable[[float], Floats]:
        """The sensor's pose at each time, along the route at `speed` metres a second."""
        return lambda time: self.route(speed * time)


def warehouse(seed: int = 0) -> Scene:
    """A 40 × 26 × 7 m hall with racks, pillars and pallets. The route is a closed lap."""
    rng = np.random.default_rng(seed)
    solids = [_standing(Shape.SHELL, 0, 0, (40, 26, 7))]
    solids.append(_standing(Shape.BOX, 18.0, -10.0, (4, 6, 3)))
    solids += [_standing(Shape.CYLINDER, x, y, (0.6, 0.6, 7)) for x, y in _PILLARS]
    for start, y, bays in (-9, -2.2, 6), (-9, 2.2, 5), (-18, 11.5, 11), (-12, -11.5, 8):
        solids += _rack(start, y, bays, rng)
    for x, y in zip(rng.uniform(-19, -17.5, 7), np.linspace(-10, 8, 7), strict=True):
        size = (1.2, 0.8, rng.uniform(0.5, 2))
        solids.append(_standing(Shape.BOX, x, y, size, rng.uniform(0, np.pi)))
    solids += [_standing(Shape.CYLINDER, 18.5, y, (0.6, 0.6, 0.9)) for y in rng.uniform(0, 9, 5)]
    straight, radius = 16.0, 6.5
    half_lap = straight + np.pi * radius

    def route(distance: float) -> Floats:
        half, along = divmod(distance, half_lap)
        yaw = max(along - straight, 0) / radius
        x, y = min(along, straight) - straight / 2 + radius * np.sin(yaw), -radius * np.cos(yaw)
        turned = se3.from_xyz_rpy([0, 0, 0, 0, 0, half * np.pi])
        return turned @ se3.from_xyz_rpy([x, y, 1.2, *_sway(distance, 2 * half_lap / 12), yaw])

    return Scene(pack(solids), route, 2 * half_lap)


def street(seed: int = 0, length: float = 200.0) -> Scene:
    """A road along x between houses, parked cars, lamps and trees. The route weaves down it."""
    rng = np.random.default_rng(seed)
    first, last = -40.0, length + 40
    solids = [_standing(Shape.SHELL, length / 2, 0, (last - first + 40, 60, 0))]
    for side in -1, 1:
        x = first
        while x < last:
            size = rng.uniform((8, 8, 5), (20, 12, 14))
            y = side * (rng.uniform(10, 14) + size[1] / 2)
            solids.append(_standing(Shape.BOX, x + size[0] / 2, y, size, rng.normal(0, 0.04)))
            x += size[0] + rng.uniform(1.5, 8)
        for x in np.arange(first, last, 7.0) + rng.uniform(0, 7):
            if rng.random() < 0.45:
                solids += _car(x + rng.uniform(-1, 1), side * 5.2, rng.normal(0, 0.05))
            x, y = x + rng.uniform(-2, 2), side * rng.uniform(7.5, 8.5)
            if rng.random() < 0.3:
                solids.append(_standing(Shape.CYLINDER, x, y, (0.4, 0.4, 3.5)))
                solids.append(Solid(Shape.SPHERE, (x, y, 4.5), np.full(3, rng.uniform(2.5, 4))))
            elif rng.random() < 0.3:
                solids.append(_standing(Shape.CYLINDER, x, y, (0.2, 0.2, 6)))
    return Scene(pack(solids), _weave(1.5, 70.0, 1.8, 0.0), length)


def corridor(length: float = 100.0, heading: float = 0.0) -> Scene:
    """A bare corridor, 2 m wide and 3 m high, that runs at `heading` radians to x.

    The route starts at the origin, 20 m from one end, and stops 20 m short of the other.
    """
    middle = length / 2 - 20
    x, y = middle * np.cos(heading), middle * np.sin(heading)
    solids = [_standing(Shape.SHELL, x, y, (length, 2, 3), heading)]
    return Scene(pack(solids), _weave(0.2, 15.0, 1.2, heading), length - 40)


_PILLARS = [(-11.5, 0.0), (11.0, 0.5), (-14.0, 8.5), (0.0, 9.0), (14.0, 8.5), (-14.0, -9.0)]


def _standing(
    shape: Shape, x: float, y: float, size: Floats | tuple[float, ...], yaw: float = 0, z: float = 0
) -> Solid:
    """A solid whose underside is at height `z`."""
    return Solid(shape, (x, y, z + size[2] / 2), size, yaw)


def _rack(start: float, y: float, bays: int, rng: np.random.Generator) -> list[Solid]:
    """Uprights every 3 m and two shelves, partly filled with crates."""
    solids = [
        _standing(Shape.BOX, start + 3 * bay, y + side, (0.12, 0.12, 5))
        for bay in range(bays + 1)
        for side in (-0.6, 0.6)
    ]
    for level in 0.0, 1.8, 3.6:
        if level:
            size = (3 * bays, 1.2, 0.1)
            solids.append(_standing(Shape.BOX, start + 1.5 * bays, y, size, z=level - 0.1))
        for x in start + 0.75 + 1.5 * np.flatnonzero(rng.random(2 * bays) < 0.6):
            crate = rng.uniform((0.7, 0.7, 0.5), (1.2, 1.1, 1.5))
            solids.append(_standing(Shape.BOX, x, y, crate, rng.normal(0, 0.08), level))
    return solids


def _car(x: float, y: float, yaw: float) -> list[Solid]:
    body = _standing(Shape.BOX, x, y, (4.3, 1.8, 0.7), yaw, z=0.25)
    return [body, _standing(Shape.BOX, x, y, (2.3, 1.6, 0.55), yaw, z=0.95)]


def _sway(distance: float, wavelength: float) -> tuple[float, float]:
    """Roll and pitch of about half a degree, so that all six directions are exercised."""
    phase = 2 * np.pi * distance / wavelength
    return 0.008 * np.sin(phase), 0.01 * np.sin(phase / 2)


def _weave(
    amplitude: float, wavelength: float, height: float, heading: float
) -> Callable[[float], Floats]:
    turned = se3.from_xyz_rpy([0, 0, 0, 0, 0, heading])
    rate = 2 * np.pi / wavelength

    def route(x: float) -> Floats:
        y, yaw = amplitude * np.sin(rate * x), np.arctan(amplitude * rate * np.cos(rate * x))
        return turned @ se3.from_xyz_rpy([x, y, height, *_sway(x, wavelength / 5), yaw])

    return route
