"""What is known of the pose beforehand."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.matrices import congruent
from icp_registration.registration import thresholds
from icp_registration.registration.pair import Pair

_SIGMAS = 3


@dataclass(frozen=True, eq=False)
class Guess:
    transform: Floats
    """Where to start: the identity, if nothing is known."""
    given: bool = True
    covariance: Floats | None = None
    """As `Result.covariance`. Without one, the guess is as good as the widest threshold."""

    def local_covariance(self, pair: Pair) -> Floats:
        """About the pivot."""
        if self.covariance is None:
            return even_covariance(thresholds.widest(pair), pair.source.radius)
        shift = se3.about(se3.turned(self.transform, pair.source.origin, 1.0))
        return congruent(shift, self.covariance)

    def reach(self, pair: Pair) -> float:
        """How far from the guess the source's points may truly be."""
        if not self.given:
            return np.inf
        if self.covariance is None:
            return thresholds.widest(pair)
        variances = self.local_covariance(pair).diagonal()
        if pair.planar:
            variances = variances * (1, 1, 0, 0, 0, 1)
        return (
            _SIGMAS
            * float(variances[:3].max() + variances[3:].max() * pair.source.radius**2) ** 0.5
        )


def checked_guess(
    transform: ArrayLike | None, covariance: ArrayLike | None, scaled: bool = False
) -> Guess:
    """A user's `initial` and `initial_covariance`."""
    if transform is None:
        if covariance is not None:
            raise ValueError("initial_covariance needs an initial pose")
        return Guess(np.eye(4), given=False)
    if covariance is not None:
        covariance = np.array(covariance)
        numeric = covariance.dtype.kind in "fiu"
        if covariance.shape != (6, 6) or not numeric or not np.isfinite(covariance).all():
            raise ValueError(f"initial_covariance must be a finite 6×6 matrix, not {covariance!r}")
        covariance = (
            np.ascontiguousarray(covariance.astype(np.float64) + covariance.T, np.float64) / 2
        )
        if np.linalg.eigvalsh(covariance)[0] < -1e-9 * covariance.max():
            raise ValueError("initial_covariance must have no negative variance in any direction")
    return Guess(se3.checked(transform, "initial", scaled), True, covariance)


def even_covariance(length: float, radius: float) -> Floats:
    """Shifts and turns that each move points at `radius` by about `length`."""
    return np.diag([length**2] * 3 + [min(length / radius, np.pi) ** 2] * 3)
