"""Fast ICP registration that needs no settings and says when it is wrong."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from icp_registration.geometry.cloud import Cloud as Cloud
    from icp_registration.io.files import read_cloud as read_cloud
    from icp_registration.io.files import write_cloud as write_cloud
    from icp_registration.registration.result import Result as Result

# Names load on first use, so that `icp --help` does not wait for Numba.
_HOMES = {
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
