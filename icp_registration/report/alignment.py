"""One alignment with its inputs, told as text or as JSON."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud, returns
from icp_registration.geometry.sampling import centre_and_size
from icp_registration.registration.insight import Stability
from icp_registration.registration.judging.covariance import about_origin
from icp_registration.registration.result import Result
from icp_registration.report.page import plain_facts


@dataclass(frozen=True, eq=False)
class Alignment:
    source_name: str
    reference_name: str
    source: Cloud
    reference: Cloud
    initial: Floats | None
    options: Mapping[str, Any]
    """Those that the user gave."""
    result: Result
    stability: Stability | None

    def verdict(self) -> str:
        if not self.result.accepted:
            return f"Not accepted: {self.result.reason}"
        return "Accepted, with weak directions" if self.result.weak_directions else "Accepted"

    def facts(self) -> list[tuple[str, str]]:
        """Labels and values for a person to read. Lengths are in the clouds' unit."""
        result, pose = self.result, self._xyz_rpy()
        no_returns = f", {result.no_returns:,} no-returns" if result.no_returns else ""
        ending = "converged" if result.converged else "not converged"
        covariance, at_middle = result.covariance, []
        middle, size = centre_and_size(self.source.points, returns(self.source.points))
        if np.linalg.norm(middle) > 30 * size:
            # About a far origin the slightest turn is a shift of kilometres, which says nothing.
            covariance = about_origin(covariance, result.transform, -middle)
            arm = se3.turned(result.transform, middle, 1.0)
            at_middle = [("Middle moves by", _labelled("x y z", arm + pose[:3] - middle, 6))]
        spread = np.sqrt(np.abs(np.diag(covariance)))
        rows = [
            ("Source", f"{self.source_name} ({len(self.source):,} points{no_returns})"),
            ("Reference", f"{self.reference_name} ({len(self.reference):,} points)"),
            ("Translation", _labelled("x y z", pose[:3], 6)),
            *at_middle,
            ("Rotation", _labelled("roll pitch yaw", np.degrees(pose[3:]), 4, "°")),
            ("Uncertainty", f"{spread[:3].max():.2g} and {np.degrees(spread[3:].max()):.2g}° (1σ)"),
            (
                "Fitness",
                f"{result.fitness:.1%} ({result.inliers:,} of the {result.points:,} points used"
                f" lie within {result.threshold:.3g})",
            ),
            ("RMSE", f"{result.rmse:.4g}" if result.inliers else "none, for lack of inliers"),
            ("Iterations", f"{result.iterations}, {ending} ({result.stop_reason})"),
            (
                "Scales",
                f"voxel size {result.voxel_size:.3g}, max distance {result.max_distance:.3g}",
            ),
        ]
        if result.scale != 1:
            rows.append(("Scale factor", f"{result.scale:.6g}"))
        if result.weak_directions:
            rows.append(("Weak directions", "; ".join(result.weak_directions)))
        if result.used_global_search:
            rows.append(("Global search", "used"))
        if check := self.stability:
            rows.append(
                (
                    "Stability",
                    f"{'stable' if check.stable else 'not stable'}: restarts"
                    f" spread by {check.translation_spread:.2g}"
                    f" and {np.degrees(check.rotation_spread):.2g}°",
                )
            )
        if self.options:
            rows.append(("Options", ", ".join(f"{k}={v}" for k, v in self.options.items())))
        return rows

    def matrix_text(self) -> str:
        """Map coordinates get more decimals: they multiply the rotation's rounding by millions."""
        far = np.abs(np.nan_to_num(self.source.points[:: len(self.source) // 100 + 1])).max() > 1e3
        decimals = 12 if far else 8
        cells = [[f"{value:.{decimals}f}" for value in row] for row in self.result.transform]
        width = max(len(cell) for row in cells for cell in row)
        return "\n".join(" ".join(cell.rjust(width + 1) for cell in row) for row in cells)

    def as_text(self) -> str:
        table = plain_facts(self.facts())
        title = "Transform from the source into the reference's frame:"
        return f"{self.verdict()}\n\n{table}\n\n{title}\n{self.matrix_text()}"

    def as_json(self) -> dict[str, Any]:
        """Every field of the result, and the pose in other forms. What is not finite is None."""
        record = _plain(self.result)
        if not self.options.get("trace"):
            del record["trace"]
        record |= {
            "xyz_rpy": self._xyz_rpy(),
            "quaternion": se3.to_quaternion(se3.rigid(self.result.transform)),
            "source": self.source_name,
            "reference": self.reference_name,
            "options": self.options,
        }
        return _plain(record | ({"stability": self.stability} if self.stability else {}))

    def _xyz_rpy(self) -> Floats:
        return se3.to_xyz_rpy(se3.rigid(self.result.transform))


def _labelled(names: str, values: Floats, decimals: int, unit: str = "") -> str:
    # Adding zero turns -0.0 into 0.0.
    pairs = zip(names.split(), values.round(decimals) + 0.0, strict=True)
    return "  ".join(f"{name} {value:.{decimals}f}{unit}" for name, value in pairs)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
