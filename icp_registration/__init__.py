"""Fast ICP registration that needs no settings and says when it is wrong."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from icp_registration.geometry.cloud import Cloud as Cloud
    from icp_registration.geometry.preparation import crop as crop
    from icp_registration.geometry.preparation import estimate_normals as estimate_normals
    from icp_registration.geometry.preparation import (
        remove_radius_outliers as remove_radius_outliers,
    )
    from icp_registration.geometry.preparation import (
        remove_statistical_outliers as remove_statistical_outliers,
    )
    from icp_registration.geometry.preparation import voxel_downsample as voxel_downsample
    from icp_registration.io.files import read_cloud as read_cloud
    from icp_registration.io.files import write_cloud as write_cloud
    from icp_registration.registration.insight import distances as distances
    from icp_registration.registration.insight import stability as stability
    from icp_registration.registration.matches import Matches as Matches
    from icp_registration.registration.reference import Reference as Reference
    from icp_registration.registration.register import register as register
    from icp_registration.registration.result import Result as Result
    from icp_registration.tracking.tracker import Tracker as Tracker
    from icp_registration.warmup import warm_up as warm_up

# Names load on first use, so that `icp --help` does not wait for Numba.
_HOMES = {
    "crop": "geometry.preparation",
    "estimate_normals": "geometry.preparation",
    "remove_radius_outliers": "geometry.preparation",
    "remove_statistical_outliers": "geometry.preparation",
    "voxel_downsample": "geometry.preparation",
    "distances": "registration.insight",
    "stability": "registration.insight",
    "Matches": "registration.matches",
    "Reference": "registration.reference",
    "register": "registration.register",
    "Tracker": "tracking.tracker",
    "warm_up": "warmup",
    "Cloud": "geometry.cloud",
    "read_cloud": "io.files",
    "write_cloud": "io.files",
    "Result": "registration.result",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
