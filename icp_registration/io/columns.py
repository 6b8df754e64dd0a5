"""Between a file's columns and a `Cloud`: which name, or which place, means what."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icp_registration.arrays import Coordinates
from icp_registration.geometry.cloud import Cloud

Columns = dict[str, NDArray[Any]]
"""Arrays of shape (N,) or (N, K) by name."""

POINT = ("x", "y", "z")
NORMAL = ("nx", "ny", "nz")
COLOR = ("red", "green", "blue")

# Spellings as `_plain` leaves them. Where a file has two of a kind, the earlier one counts.
_SPELLINGS = {
    "x": ("x", "points0", "posx", "positionx", "pointx", "xcoord", "easting", "east"),
    "y": ("y", "points1", "posy", "positiony", "pointy", "ycoord", "northing", "north"),
    "z": (
        *("z", "points2", "posz", "positionz", "pointz", "zcoord"),
        *("elevation", "elev", "height", "altitude"),
    ),
    **{f"n{axis}": (f"n{axis}", f"normal{axis}") for axis in POINT},
    **{name: (name, name[0], f"diffuse{name}", f"{name[0]}f") for name in COLOR},
    "rgb": ("rgb", "rgba"),
    "intensity": ("intensity", "scalarintensity", "i", "reflectance", "reflectivity", "remission"),
}


def find_roles(names: Iterable[str]) -> dict[str, str]:
    """For each of x, y, z, nx, red, intensity and so on, the name that stands for it."""
    by_spelling = {_plain(name): name for name in reversed(list(names))}
    roles = {}
    for role, spellings in _SPELLINGS.items():
        if found := [by_spelling[spelling] for spelling in spellings if spelling in by_spelling]:
            roles[role] = found[0]
    return roles


def cloud_from_columns(columns: Mapping[str, NDArray[Any]]) -> Cloud:
    """A cloud that shares no memory with `columns`. Unknown names become its `fields`."""
    roles = find_roles(name for name, values in columns.items() if values.ndim == 1)
    if "x" not in roles or "y" not in roles:
        raise ValueError(f"there are no x and y fields among {list(columns)}")
    rest = dict(columns)

    def take(*wanted: str) -> NDArray[Any] | None:
        if not all(role in roles for role in wanted):
            return None
        return _native(np.stack([rest.pop(roles[role]) for role in wanted], axis=1))

    points = take(*(role for role in POINT if role in roles))
    assert points is not None
    normals, colors, intensity = take(*NORMAL), take(*COLOR), take("intensity")
    if "rgb" in roles and rest[roles["rgb"]].itemsize == 4:
        packed = _native(rest.pop(roles["rgb"]).copy())
        if colors is None:
            colors = packed.view(np.uint8).reshape(-1, 4)[:, 2::-1].copy()
    return Cloud(
        points,
        normals,
        None if colors is None else _standard_colors(colors),
        None if intensity is None else intensity[:, 0],
        {name: _native(values.copy()) for name, values in rest.items()},
    )


def columns_from_records(records: NDArray[np.void]) -> Columns:
    return {name: records[name] for name in records.dtype.names or ()}


def columns_by_place(table: NDArray[Any]) -> Columns:
    """Name the columns of a table without a header: x, y, z, then what the values show."""
    if table.shape[1] > 3 and len(table) > 3 and (np.diff(table[:, 0]) == 1).all():
        raise ValueError(
            "the first column counts the rows, so it is unclear which columns are x, y and z:"
            " name the columns, as in `id x y z`, or remove the first"
        )
    names = list(POINT[: table.shape[1]])
    while (place := len(names)) < table.shape[1]:
        triple = table[:: len(table) // 10_000 + 1, place : place + 3]
        left = table.shape[1] - place
        if place == 3 and left % 3 == 1:
            names.append("intensity")
        elif left % 3 == 0 and "nx" not in names and _are_normals(triple):
            names += NORMAL
        elif left % 3 == 0 and "red" not in names and _are_colors(triple):
            names += COLOR
        else:
            names.append(f"column_{place + 1}")
    return dict(zip(names, table.T, strict=True))


def columns_from_cloud(cloud: Cloud, normal_names: tuple[str, ...] = NORMAL) -> Columns:
    """Every attribute as numbers, under a name without spaces or separators."""
    columns = dict(zip(POINT, cloud.points.T, strict=True))
    if cloud.normals is not None:
        columns.update(zip(normal_names, cloud.normals.T, strict=True))
    if cloud.colors is not None:
        columns.update(zip(COLOR, _standard_colors(cloud.colors).T, strict=True))
    if cloud.intensity is not None:
        columns["intensity"] = cloud.intensity
    for name, values in cloud.fields.items():
        _add(columns, re.sub(r"[^\w.:()\[\]-]", "_", name) or "unnamed", np.asarray(values))
    for name, values in columns.items():
        if values.dtype.kind not in "fiub" or values.ndim > 2 or values.itemsize > 8:
            raise ValueError(f"field {name!r} must hold a number or a row of them for each point")
        # No format has booleans or half floats.
        storable = {"?": np.uint8, "e": np.float32}.get(values.dtype.char, values.dtype)
        columns[name] = _native(values.astype(storable, copy=False))
    return columns


def flattened(columns: Columns) -> Columns:
    """For formats with one value to a field: (N, K) becomes `name_0`, `name_1` and so on."""
    flat: Columns = {}
    for name, values in columns.items():
        if values.ndim == 1:
            _add(flat, name, values)
        else:
            for index, part in enumerate(values.T):
                _add(flat, f"{name}_{index}", part)
    return flat


def unit_colors(colors: NDArray[Any]) -> NDArray[Any]:
    """Colours as floats from 0 to 1."""
    colors = _standard_colors(colors)
    if colors.dtype.kind == "f":
        return np.nan_to_num(colors).clip(0, 1)
    return colors / np.iinfo(colors.dtype).max


def fits_float32(points: Coordinates) -> bool:
    """Whether float32 keeps the cloud's shape: it does not, far from the origin."""
    finite = points[np.isfinite(points).all(axis=1)]
    if len(finite) == 0:
        return True
    # The rounding is then below 0.00004 units, or below a millionth of the cloud's size.
    return bool(np.abs(finite).max() <= max(1000, 10 * np.ptp(finite, axis=0).max()))


def are_whole(values: NDArray[Any], lowest: int, highest: int) -> bool:
    return bool(((values >= lowest) & (values <= highest) & (values == np.round(values))).all())


def _plain(name: str) -> str:
    """`//X`, `x (m)`, `X_m` and `x [m]` are all `x`."""
    without_unit = re.sub(r"\(.*\)|\[.*\]|[_ /](m|mm|cm|ft)$", "", name.strip().lower())
    return re.sub(r"[\W_]", "", without_unit)


def _add(columns: Columns, name: str, values: NDArray[Any]) -> None:
    if name in columns:
        raise ValueError(f"two fields would be written as {name!r}: rename one")
    columns[name] = values


def _native(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _standard_colors(colors: NDArray[Any]) -> NDArray[Any]:
    """As uint8, uint16 or floats from 0 to 1, whichever the values stand for."""
    if colors.dtype in (np.uint8, np.uint16):
        return colors
    highest = np.nan_to_num(colors).max(initial=0)
    if colors.dtype.kind == "f" and highest < 2:
        return colors
    full, dtype = (255, np.uint8) if highest <= 255 else (65535, np.uint16)
    return np.nan_to_num(colors).clip(0, full).round().astype(dtype)


def _are_normals(triple: NDArray[Any]) -> bool:
    lengths = np.linalg.norm(triple, axis=1)
    lengths = lengths[lengths > 0]
    return len(lengths) > 0 and bool((np.abs(lengths - 1) < 0.02).all())


def _are_colors(triple: NDArray[Any]) -> bool:
    return are_whole(triple, 0, 255) or bool(((triple >= 0) & (triple <= 1)).all())
