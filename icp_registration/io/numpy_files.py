"""NumPy's `.npy` and `.npz`. Pickles are never loaded."""

import math
import tokenize
import zipfile
import zlib
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from icp_registration.geometry.cloud import Cloud
from icp_registration.io import records
from icp_registration.io.columns import (
    COLOR,
    NORMAL,
    POINT,
    Columns,
    cloud_from_columns,
    columns_by_place,
    columns_from_cloud,
    columns_from_records,
)

_MAX_UNNAMED_COLUMNS = 16
_TRIPLES = {"xyz": POINT, "points": POINT, "normals": NORMAL, "colors": COLOR}


def read(file: BinaryIO) -> Cloud:
    is_archive = file.read(2) == b"PK"
    file.seek(0)
    if not is_archive:
        return cloud_from_columns(_array_columns(_load(file, records.bytes_left(file))))
    try:
        with zipfile.ZipFile(file) as archive:
            arrays = {
                member.filename.removesuffix(".npy"): _load(archive.open(member), member.file_size)
                for member in archive.infolist()
            }
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(f"the archive is truncated or damaged: {error}") from error
    if len(arrays) == 1:
        return cloud_from_columns(_array_columns(*arrays.values()))
    return cloud_from_columns(_archive_columns(arrays))


def write(file: BinaryIO, cloud: Cloud, suffix: str) -> None:
    """Bare points become an (N, 3) array, and a cloud with attributes a structured one."""
    columns = columns_from_cloud(cloud)
    array = cloud.points if len(columns) == len(POINT) else records.as_records(columns)
    if suffix == ".npz":
        np.savez_compressed(file, points=array)
    else:
        np.save(file, array)


def _load(file: IO[bytes], size: int) -> NDArray[Any]:
    """`numpy.load`, but for a check of the header's claim before it allocates."""
    try:
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise ValueError(f"it is truncated or not a NumPy file: {error}") from error
    if dtype.hasobject:
        raise ValueError("it holds pickled objects: save a plain array of numbers")
    count = math.prod(shape if dtype.names or len(shape) < 2 else shape[:-1])
    records.check_room(count, math.prod(shape) * dtype.itemsize, size - file.tell())
    file.seek(0)
    return npy.read_array(file)


def _array_columns(array: NDArray[Any]) -> Columns:
    if array.dtype.names:
        return _archive_columns(columns_from_records(array.reshape(-1)))
    if array.ndim == 3 and 2 <= array.shape[2] <= _MAX_UNNAMED_COLUMNS:
        array = array.reshape(-1, array.shape[2])
    if array.ndim != 2 or not 2 <= array.shape[1] <= _MAX_UNNAMED_COLUMNS:
        hint = ": transpose it" if array.ndim == 2 and len(array) <= _MAX_UNNAMED_COLUMNS else ""
        raise ValueError(f"each row must be a point, as in (N, 3), not {array.shape}{hint}")
    if array.dtype.kind not in "fiu":
        raise ValueError(f"the array must hold numbers, not {array.dtype}")
    return columns_by_place(array)


def _archive_columns(arrays: Columns) -> Columns:
    """The arrays with a value for each point, whether those are in a list or in an image."""
    arrays = {n.lower() if n.lower() in (*POINT, *_TRIPLES) else n: a for n, a in arrays.items()}
    for name, parts in _TRIPLES.items():
        if name in arrays and arrays[name].shape[-1:] == (3,):
            arrays.update(zip(parts, np.moveaxis(arrays.pop(name), -1, 0), strict=True))
    if "x" not in arrays:
        raise ValueError(f"there is no `points`, `xyz` or `x` among its arrays {list(arrays)[:20]}")
    grid = arrays["x"].shape
    if any(arrays[axis].shape != grid for axis in POINT if axis in arrays):
        raise ValueError("its x, y and z arrays differ in shape")
    return {
        name: array.reshape(math.prod(grid), *array.shape[len(grid) :])
        for name, array in arrays.items()
        if array.shape[: len(grid)] == grid and array.dtype.kind in "fiub"
    }
