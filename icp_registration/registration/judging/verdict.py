"""From the evidence to a yes or a no, with the reason."""

import functools
from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats, Mask, Singles
from icp_registration.compiled import compiled
from icp_registration.geometry.matrices import svd
from icp_registration.geometry.surface import Surface
from icp_registration.registration import kernels, metrics, solvers
from icp_registration.registration.judging.covariance import fit_covariance
from icp_registration.registration.judging.evidence import Evidence
from icp_registration.registration.judging.shares import Shares, shares_of
from icp_registration.registration.judging.weak import (
    Directions,
    all_firm,
    find_directions,
    unmatched_structure,
)

MIN_INLIERS = 40
# The support of a pose is its coverage, consistency and sharpness added up: 3 at best.
ENOUGH_SUPPORT = 1.4
SURE_SUPPORT = 1.65
# A few walls seen from above fit many places.
ENOUGH_FLAT_SUPPORT = 1.9
SURE_FLAT_SUPPORT = 2.7


@dataclass(frozen=True, eq=False)
class Verdict:
    """On a pose by itself: neither the guess nor rival poses are considered yet."""

    evidence: Evidence
    objection: str
    """Empty if the pose fits."""
    support: float
    explained: Mask
    directions: Directions
    residuals: metrics.Residuals
    weights: Singles

    @functools.cached_property
    def unmatched_structure(self) -> float:
        """How strongly points without a match would constrain the weak directions, from 0 to 1."""
        return unmatched_structure(self.evidence, self.directions) if self.directions.names else 0.0

    def covariance(self) -> Floats:
        pair, pose, directions = self.evidence.pair, self.evidence.pose, self.directions
        stacked, values, _, levers = self.residuals
        columns = solvers.jacobians(stacked, values, levers, self.weights, pose)
        reference = pair.reference
        scales = pair.source.radius, reference.resolution, reference.finish.least_thickness
        return fit_covariance(columns, self.weights, directions.firm, directions.slack, *scales)


def judge(evidence: Evidence, held: Directions | None = None) -> Verdict:
    """`held` are the directions found before, if the weak ones have since been held still."""
    pair = evidence.pair

    def against(objection: str) -> Verdict:
        firm, fit = all_firm(pair), (evidence.residuals, evidence.weights)
        return Verdict(evidence, objection, 0.0, evidence.explained, firm, *fit)

    # Points that fill a volume, or in 2D an area, can only be right as twins of one another.
    shapeless = min(pair.reference.finish.roughness, pair.source.finish.roughness) > 0.35
    # The means of full voxels lie near their centres in any noise, so those have to be exact.
    spacing = pair.reference.spacing
    limit = spacing * (0.25 if spacing > 1.2 * pair.reference.voxel_size else 1e-3)
    close = evidence.matches.distances < limit if shapeless else None
    twins = close is not None and 2 * np.count_nonzero(close) > len(close)
    used = close if close is not None and twins else evidence.explained
    count = int(np.count_nonzero(used))
    if count < MIN_INLIERS:
        return against(
            f"only {count} of {len(used)} points fit the reference; {MIN_INLIERS} are needed"
        )
    if _on_a_line(evidence, used):
        return against("the points that fit lie on one line, which does not fix a pose")
    if twins:
        fit = metrics.point_to_point(evidence.matches), used.astype(np.float32)
        return Verdict(evidence, "", 3 * count / len(used), used, all_firm(pair), *fit)
    if not _has_surfaces(pair.reference):
        return against("the reference shows no surfaces, and the points do not coincide")

    residuals, weights, colored = (
        evidence.residuals,
        evidence.weights,
        pair.options.method == "colored",
    )
    geometric = held if held and not colored else find_directions(evidence)
    if colored and len(geometric.weak) and _shades_agree(evidence):
        residuals, weights = metrics.colored(evidence.matches), used.astype(np.float32)
        kernels.weigh(kernels.CAUCHY, residuals.sizes, weights, 1e-6 * pair.reference.resolution)
        directions = held or find_directions(evidence, residuals.directions[1])
    else:
        geometric = directions = held or geometric
    if not len(directions.firm):
        return against("the points that fit constrain no direction")

    # Where colour alone constrains every motion, the shades have vouched for the pose.
    shares = Shares(1.0, 1.0, 1.0, 1.0)
    if len(geometric.firm):
        shares = shares_of(evidence, geometric.firm, pair.sample, pair.sample_patches)
        too_close_to_call = shares.support > 1 and _credited(shares) < SURE_SUPPORT + 0.05
        if too_close_to_call and len(pair.sample) < len(pair.source):
            rows = pair.source_rows
            shares = shares_of(evidence, geometric.firm, rows, pair.source.patches(rows))
    objection = _objection(evidence, shares)
    support = shares.support if objection else _credited(shares)
    return Verdict(evidence, objection, support, used, directions, residuals, weights)


def _credited(shares: Shares) -> float:
    """The support, forgiving that much of the source may lie beyond the reference."""
    return shares.support + max(0.2 - shares.coverage, 0)


def _objection(evidence: Evidence, shares: Shares) -> str:
    pair, (coverage, consistency, sharpness, agreement) = evidence.pair, shares
    if not _has_surfaces(pair.source) and agreement < 0.9:
        return "the source shows no surfaces"
    if agreement < 0.8:
        return f"the surfaces cross: only {agreement:.0%} of the normals agree"
    if sharpness < 0.4:
        return (
            f"surfaces lie side by side: in one direction only {sharpness:.0%} of the points over"
            " a surface are on it"
        )
    if shares.support < ENOUGH_SUPPORT:
        return (
            f"too little fits: in one direction only {max(coverage, 0):.0%} of the points do, and"
            f" {consistency:.0%} of those near the reference"
        )
    if (
        solvers.step_length(evidence.correction, pair.source.radius)
        > 0.75 * pair.reference.resolution
    ):
        return "the pose has not reached the surfaces: it needs more iterations or another method"
    return ""


def _has_surfaces(surface: Surface) -> bool:
    """Even a forest has thin patches on its ground."""
    return surface.finish.least_roughness < 0.45


def _on_a_line(evidence: Evidence, used: Mask) -> bool:
    moments = solvers.moments(evidence.matches.moved, used.astype(np.float32), evidence.pose)
    second, first = _main_variances(moments)
    return second < max(4e-4 * first, evidence.pair.reference.resolution**2 / 4)


@compiled
def _main_variances(moments: Floats) -> tuple[float, float]:
    covariance, count = np.empty((3, 3)), moments[3, 3]
    for a in range(3):
        for b in range(3):
            covariance[a, b] = (moments[a, b] - moments[3, a] * moments[3, b] / count) / count
    variances = svd(covariance)[0]
    return variances[1], variances[2]


def _shades_agree(evidence: Evidence) -> bool:
    """Noise in the colours has gradients too, but the two clouds do not share it."""
    pair, matches, rows = evidence.pair, evidence.matches, evidence.explained
    assert pair.source.shade is not None and pair.reference.shade is not None
    ours, theirs = pair.source.shade[rows], pair.reference.shade[matches.reference_rows[rows]]
    return bool(np.var(ours - theirs) < 0.25 * (np.var(ours) + np.var(theirs)))
