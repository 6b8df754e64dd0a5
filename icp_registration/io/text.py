"""Clouds as UTF-8 text with one point to a line: XYZ, TXT, CSV and their relatives."""

import io
import itertools
import math
import re
import warnings
from typing import BinaryIO

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry.cloud import Cloud
from icp_registration.io import records
from icp_registration.io.columns import (
    POINT,
    cloud_from_columns,
    columns_by_place,
    columns_from_cloud,
    find_roles,
    flattened,
)
from icp_registration.io.text_layout import Layout, find_layout, split

_LAYOUT_LINES = 300
_CHARACTERS_PER_BLOCK = 1 << 20
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}


def read(file: BinaryIO) -> Cloud:
    with io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
        head = list(itertools.islice(iter(lambda: text.readline(1 << 16), ""), _LAYOUT_LINES))
        if any("\0" in line for line in head):
            raise ValueError("it holds zero bytes, as binary and UTF-16 files do: save it as UTF-8")
        if any(len(line) == 1 << 16 for line in head):
            raise ValueError("a line is too long: each line must be one point")
        layout = find_layout(head)
        lines, line_number = head[layout.first_row :], layout.first_row + 1
        blocks, count = [np.empty((0, len(layout.numeric)))], 0
        while lines:
            blocks.append(_parse(lines, line_number, layout))
            line_number, count = line_number + len(lines), count + len(blocks[-1])
            records.check_count(count)
            lines = text.readlines(_CHARACTERS_PER_BLOCK)
    table = np.concatenate(blocks)
    del blocks
    _check_stated_count(head[: layout.first_row], count)
    if layout.names:
        return cloud_from_columns(dict(zip(layout.names, table.T, strict=True)))
    if count in (2, 3) and table.shape[1] > 16:
        raise ValueError("each line must be one point, but here each is one axis: transpose it")
    return cloud_from_columns(columns_by_place(table))


def write(file: BinaryIO, cloud: Cloud, suffix: str) -> None:
    """Bare points in XYZ get no header, because many programs expect none there."""
    columns = flattened(columns_from_cloud(cloud))
    separator = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
    if separator != " " or len(columns) > len(POINT) or len(cloud) == 0:
        mark = "# " if separator == " " else ""
        # A spreadsheet would run a name that begins with a minus sign as a formula.
        names = (re.sub("^-", "_", name) for name in columns)
        file.write(f"{mark}{separator.join(names)}\n".encode())
    if suffix == ".pts":
        file.write(f"{len(cloud)}\n".encode())
    records.write_ascii(file, columns, separator)


def _parse(lines: list[str], first_number: int, layout: Layout) -> Floats:
    """NumPy reads regular lines quickly. Others are read cell by cell, to name what is wrong."""
    plain = [line.replace(",", ".") for line in lines] if layout.decimal_comma else lines
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About lines that are all blank.
            table = np.loadtxt(plain, delimiter=layout.separator, comments=None, ndmin=2)
        if table.shape[1] == layout.width:
            return table[:, layout.numeric]
    except ValueError:
        pass
    roles = find_roles(layout.names or POINT)
    axes = [(layout.names or POINT).index(roles[axis]) for axis in POINT if axis in roles]
    rows = []
    for number, line in enumerate(lines, first_number):
        cells = split(line, layout.separator)
        try:
            if cells and cells != ["\x1a"]:
                if line.count('"') % 2 and re.search(r'(^|[\s,;|])"', line):
                    raise ValueError("a quote is not closed: each point must be on one line")
                rows.append(_parse_row(cells, layout, axes))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    return np.array(rows).reshape(-1, len(layout.numeric))


def _parse_row(cells: list[str], layout: Layout, axes: list[int]) -> list[float]:
    """An empty attribute is NaN. An empty coordinate is an error unless all of them are."""
    # Without separators to count, there is no telling which cell is missing.
    if len(cells) > layout.width or (len(cells) < layout.width and not layout.separator):
        raise ValueError(f"it has {len(cells)} values, where {layout.width} are expected")
    if len(cells) == 1:
        raise ValueError(f"{cells[0][:40]!r} is not a point: the file is truncated or has a footer")
    cells = cells + [""] * (layout.width - len(cells))
    wanted = [cells[index] for index in layout.numeric]
    if len({wanted[axis] == "" for axis in axes if axis < len(wanted)}) > 1:
        raise ValueError("a coordinate is missing: the line is truncated or has an empty cell")
    return [_number(cell, layout.decimal_comma) for cell in wanted]


def _number(cell: str, decimal_comma: bool) -> float:
    if cell.lower() in _MISSING:
        return math.nan
    try:
        return float((cell.replace(",", ".") if decimal_comma else cell).replace("−", "-"))
    except ValueError:
        raise ValueError(
            f"{cell[:40]!r} is not a plain number: remove units, thousands separators and totals"
        ) from None


def _check_stated_count(above: list[str], count: int) -> None:
    """PTS and some XYZ files begin with the number of points."""
    stated = [int(line) for line in above if re.fullmatch(r"\s*[0-9]{1,12}\s*", line)]
    if stated and stated[-1] > count:
        raise ValueError(f"the file is truncated: it has {count:,} of {stated[-1]:,} points")
