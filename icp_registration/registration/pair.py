"""A source and a reference, prepared for one another."""

import functools
import math
import time
from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats, Indices, Mask, Singles
from icp_registration.compiled import compiled
from icp_registration.geometry import normal_modes, se3
from icp_registration.geometry.cloud import Cloud, returns
from icp_registration.geometry.preparation import inside, rounding_step
from icp_registration.geometry.sampling import centre_and_size, spread_rows
from icp_registration.geometry.surface import Surface
from icp_registration.options.registration import Options
from icp_registration.registration.reference import Reference
from icp_registration.registration.thinning import FEW_POINTS, shade_of, thinned, without_haze

MIN_POINTS = 3
_ENOUGH_VOXELS = 700
_SAMPLE = 400
_TWO_SIDED = ("gicp", "symmetric")


@dataclass(frozen=True, eq=False)
class Pair:
    """The engine works with local poses, which take `source.points` to `reference.points`.

    Both surfaces have their origin amid their points, so a local pose turns about the source's
    middle, and its numbers stay small at any map coordinates.
    """

    source: Surface
    reference: Surface
    options: Options
    thinned: Floats
    """The source's points before `max_points` was applied, relative to its origin."""
    rounding: float
    """The coarsest grid to which float32 has forced either cloud, if that matters."""
    no_returns: int
    deadline: float
    """On the `time.perf_counter` clock."""

    @property
    def flat(self) -> bool:
        return self.source.flat and self.reference.flat

    @property
    def planar(self) -> bool:
        return self.options.planar or self.flat

    @property
    def voxel_size(self) -> float:
        return self.reference.voxel_size or self.reference.spacing

    @property
    def breadth(self) -> float:
        """The reference's radius in those of the source: a larger map has more lookalikes."""
        return self.reference.radius / self.source.radius

    @property
    def out_of_time(self) -> bool:
        return time.perf_counter() > self.deadline

    @functools.cached_property
    def motions(self) -> Floats:
        """The motions that a pose may make, as rows that each move the points by about one unit."""
        return _motions(self.source.radius, self.planar)

    @functools.cached_property
    def source_rows(self) -> Indices:
        return spread_rows(len(self.source), len(self.source))

    @functools.cached_property
    def source_columns(self) -> Singles:
        return self.source.columns(self.source_rows)

    @functools.cached_property
    def sample(self) -> Indices:
        """The source rows that get a normal even if the method needs none."""
        return spread_rows(len(self.source), _SAMPLE)

    @functools.cached_property
    def sample_patches(self) -> Singles:
        return self.source.patches(self.sample)

    @functools.cached_property
    def sample_trust(self) -> Singles:
        return normal_modes.planarities(self.sample_patches)

    def probes(self, count: int) -> Singles:
        """(3, count) source points, drawn so that rare normals are as likely as common ones."""
        rows = normal_modes.drawn_evenly(self.sample, self.sample_patches, self.sample_trust, count)
        return self.source.columns(rows)

    def gap(self, first: Floats, second: Floats) -> float:
        """About how far apart two local poses put the source's points."""
        return se3.gap(first, second, self.source.radius)

    def local(self, transform: Floats) -> Floats:
        """The local pose for a transform between the clouds' own frames."""
        pose = se3.shifted_origins(transform, self.source.origin, self.reference.origin, 1.0)
        if self.flat:
            # 2D data says nothing of height or tilt. The sensor may be upside down, though.
            up = math.copysign(1.0, pose[2, 2])
            yaw = math.atan2(pose[1, 0] - up * pose[0, 1], pose[0, 0] + up * pose[1, 1])
            cos, sin = math.cos(yaw), math.sin(yaw)
            pose[:3, :3] = (cos, -up * sin, 0), (sin, up * cos, 0), (0, 0, up)
            pose[2, 3] = 0
        return pose

    def transform(self, pose: Floats, guess: Floats) -> Floats:
        """The transform for a local pose. 2D data keeps the height and tilt of `guess`."""
        if self.flat:
            start = self.local(guess)
            turn = pose[:3, :3] @ start[:3, :3].T
            height = (guess[:3, :3] @ self.source.origin + guess[:3, 3] - self.reference.origin)[2]
            pose = se3.from_parts(turn @ guess[:3, :3], (pose[0, 3], pose[1, 3], height))
        return se3.shifted_origins(pose, self.source.origin, self.reference.origin, -1.0)


@compiled
def _motions(radius: float, planar: bool) -> Floats:
    motions = np.zeros((3 if planar else 6, 6))
    for row in range(len(motions)):
        column = 5 if planar and row == 2 else row
        motions[row, column] = 1.0 if column < 3 else 1 / radius
    return motions


@dataclass(frozen=True)
class Unusable:
    """Why two clouds cannot be registered at all."""

    reason: str
    no_returns: int


def prepare(
    cloud: Cloud, reference: Reference, options: Options, may_reindex: bool = True
) -> Pair | Unusable:
    """Thin and index the source at the reference's scale."""
    deadline = time.perf_counter() + (options.time_budget or np.inf)
    look = _shared_look(cloud, reference) if options.method == "colored" else ""
    keep = returns(cloud.points)
    count = int(np.count_nonzero(keep))
    no_returns = len(keep) - count
    cropped = options.min_range or options.max_range or options.crop_box
    if cropped:
        keep &= inside(cloud.points, options)
        count = int(np.count_nonzero(keep))
    if reference.count < MIN_POINTS:
        return Unusable(f"the reference has too few valid points ({reference.count})", no_returns)
    if count < MIN_POINTS:
        where = " inside the crop" if cropped else ""
        reason = f"the source has too few valid points{where} ({count} of {len(keep)})"
        return Unusable(reason, no_returns)

    target = reference.surface(options, look)
    origin, extent = centre_and_size(cloud.points, keep)
    rounding = max(rounding_step(cloud.points, origin, extent, "source"), reference.rounding)
    derived = options.downsample and not options.voxel_size
    if derived and may_reindex and target.voxel_size and 2 * len(target) < reference.count:
        # A small scan would shrink to a few voxels at the scale that suits a large map.
        wanted = extent / 8
        if 0 < wanted < target.voxel_size and count > _ENOUGH_VOXELS:
            halvings = math.ceil(math.log2(target.voxel_size / wanted))
            finer = options.updated(voxel_size=target.voxel_size / 2**halvings)
            target = reference.surface(finer, look)

    size = target.voxel_size
    if derived:
        size = 0.0 if count <= FEW_POINTS else size or target.spacing
    shade, versions = shade_of(cloud, look), {}

    def index(keep: Mask) -> Surface:
        points, shades = thinned(cloud.points, keep, origin, size, shade, options)
        most = options.max_points if options.downsample else len(points)
        # The verdict can do with coarse normals, but a method that aligns them needs all points.
        rows = spread_rows(len(points), len(points) if options.method in _TWO_SIDED else most)
        shades = None if shades is None else shades[rows]
        surface = Surface(points.take(rows, axis=0), origin, size, shades, target.patch_radius)
        surface = surface.sample(most) if len(surface) > most else surface
        versions[surface] = points
        return surface

    source = without_haze(index, cloud.points, keep, origin)
    return Pair(source, target, options, versions[source], rounding, no_returns, deadline)


def _shared_look(cloud: Cloud, reference: Reference) -> str:
    for look in reference.looks:
        if getattr(cloud, look) is not None:
            return look
    raise ValueError('method "colored" needs colors in both clouds, or intensity in both')
