"""A spinning LiDAR."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from icp_registration.arrays import Floats
from icp_registration.geometry.cloud import Cloud
from icp_registration.simulation.scenes import Scene
from icp_registration.simulation.solids import cast

_POSES_PER_SWEEP = 33


@dataclass(frozen=True)
class Lidar:
    """Its scans hold `beams` × `columns` float32 points, beam by beam, with NaN for a miss.

    Each has the fields `ring` and `time`, in seconds after the scan's start.
    """

    beams: int = 32
    columns: int = 1024
    lowest_degrees: float = -22.5
    highest_degrees: float = 22.5
    max_range: float = 100.0
    noise: float = 0.01
    """Standard deviation of the range, in metres."""
    period: float = 0.1
    """Seconds for one turn."""

    def scan(self, scene: Scene, T_world_sensor: Floats, seed: int = 0) -> Cloud:
        """A scan taken in an instant, in the sensor's frame."""
        poses = np.broadcast_to(T_world_sensor, (self.columns, 4, 4))
        return self._measure(scene, poses, np.zeros(self.columns), seed)

    def sweep(
        self, scene: Scene, pose_at: Callable[[float], Floats], start: float, seed: int = 0
    ) -> Cloud:
        """One turn on the move, from time `start`. Each point is in the frame of its instant."""
        knots = np.linspace(0, self.period, _POSES_PER_SWEEP)
        known = np.array([pose_at(start + time) for time in knots])
        times = np.linspace(0, self.period, self.columns, endpoint=False)
        poses = np.tile(np.eye(4), (self.columns, 1, 1))
        poses[:, :3, :3] = Slerp(knots, Rotation.from_matrix(known[:, :3, :3]))(times).as_matrix()
        for axis in range(3):
            poses[:, axis, 3] = np.interp(times, knots, known[:, axis, 3])
        return self._measure(scene, poses, times, seed)

    def _measure(self, scene: Scene, poses: Floats, times: Floats, seed: int) -> Cloud:
        azimuths = np.linspace(0, 2 * np.pi, self.columns, endpoint=False)
        elevations = np.radians(np.linspace(self.lowest_degrees, self.highest_degrees, self.beams))
        ranges = cast(scene.solids, poses, azimuths, elevations)
        ranges = np.where(ranges > self.max_range, np.nan, ranges)
        ranges += np.random.default_rng(seed).normal(0, self.noise, ranges.shape)
        level, z = ranges * np.cos(elevations)[:, None], ranges * np.sin(elevations)[:, None]
        points = np.stack([level * np.cos(azimuths), level * np.sin(azimuths), z], axis=-1)
        ring = np.repeat(np.arange(self.beams, dtype=np.uint16), self.columns)
        time = np.tile(times.astype(np.float32), self.beams)
        return Cloud(points.reshape(-1, 3).astype(np.float32), fields={"ring": ring, "time": time})
