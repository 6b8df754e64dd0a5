"""How a text cloud is laid out, judged from its first lines: separator, header and first point."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from icp_registration.io.columns import find_roles

_SEPARATORS = (";", "\t", "|", ",", None)  # None is any run of white space. Earlier wins a tie.
_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# A spreadsheet's #VALUE!, #DIV/0! and #N/A are cells.
_COMMENT = re.compile(r"\s*(//|%|#(?![A-Z/0]+[!?]|N/A))")


@dataclass(frozen=True)
class Layout:
    separator: str | None
    first_row: int
    """The index of the first line that holds a point."""
    width: int
    """Cells in a row, those that are always empty or words included."""
    numeric: tuple[int, ...]
    """The cells that hold numbers."""
    names: tuple[str, ...] | None
    """One for each numeric cell, if a header gives them."""
    decimal_comma: bool


def split(line: str, separator: str | None) -> list[str]:
    """A line's cells without comment, quotes, padding and the empty cells at its end."""
    if _COMMENT.match(line):
        return []
    if " # " in line and not (separator and separator in line.partition(" # ")[2]):
        line = line.partition(" # ")[0]
    line = line if separator else " ".join(line.split())
    try:
        cells = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(f"it is not a table of points: {error}") from None
    cells = [cell.strip().strip("'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_layout(lines: list[str]) -> Layout:
    """Raise ValueError where the lines hold no points or could mean two things."""
    separator = max(_SEPARATORS, key=lambda s: sum(_numbers(split(line, s)) for line in lines))
    table = [split(line, separator) for line in lines]
    widths = Counter(len(cells) for cells in table if _numbers(cells) >= 2)
    usual_width = widths.most_common(1)[0][0] if widths else 0

    header_row, header = _find_header(lines, table, separator, usual_width)
    starts = (
        index
        for index, cells in enumerate(table)
        if index > header_row and _starts_points(cells, usual_width, after_header=bool(header))
    )
    first_row = next(starts, len(lines))
    if not header and _are_column_numbers(table[first_row : first_row + 2]):
        first_row += 1
    rows = [cells for cells in table[first_row:] if cells]
    if not rows and not header:
        raise ValueError("no points found: expected rows of numbers such as `x y z` or `x,y,z`")

    width = len(header) or usual_width
    columns = [[cells[i] for cells in rows if i < len(cells) and cells[i]] for i in range(width)]
    if header:
        numeric = _named_numeric(columns, header)
    else:
        numeric = _unnamed_numeric(columns, table[:first_row], separator)
    names = tuple(header[i] for i in numeric) if header else None
    decimal_comma = _has_decimal_comma([columns[i] for i in numeric])
    return Layout(separator, first_row, width, tuple(numeric), names, decimal_comma)


def _numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _is_numeric(column: list[str]) -> bool:
    return 2 * _numbers(column) >= len(column) > 0


def _find_header(
    lines: list[str], table: list[list[str]], separator: str | None, width: int
) -> tuple[int, list[str]]:
    """The last line above the points that names x and y, and its names; or -1 and none."""
    found: tuple[int, list[str]] = -1, []
    for index, line in enumerate(lines):
        if len(table[index]) == width and _numbers(table[index]) >= 2:
            break
        text = re.sub(r"^[#/% ]*(\w+: )?", "", line)
        # A header need not use the rows' separator, and a unit may stand apart from its name.
        without_units = re.sub(r"\s+(\([^)]*\)|\[[^]]*\])", "", text)
        for names in split(text, separator), re.findall(r"[^\s,;|\"]+", without_units):
            has_axes = {"x", "y"} <= find_roles(names).keys()
            if has_axes and (width in (0, len(names)) or (table[index] and not found[1])):
                found = index, [name or f"column_{i + 1}" for i, name in enumerate(names)]
                if len(names) == width:
                    break
    if repeated := [name for name, times in Counter(found[1]).items() if times > 1]:
        raise ValueError(f"line {found[0] + 1}: two columns are named {repeated[0]!r}")
    return found


def _starts_points(cells: list[str], width: int, after_header: bool) -> bool:
    """A damaged first point must count, so that it is reported and not skipped as a title."""
    if after_header:
        return len(cells) >= 2 and _numbers(cells) >= 1  # A lone number is the count of points.
    if len(cells) == width and _numbers(cells) >= 2:
        return True
    return len(cells) >= 2 and _numbers(cells) == len(cells)


def _are_column_numbers(rows: list[list[str]]) -> bool:
    """pandas heads unnamed columns 0, 1, 2."""
    if len(rows) < 2 or not any("." in cell for cell in rows[1]):
        return False
    labels = [cell for cell in rows[0] if cell]
    return len(labels) > 1 and labels == [str(number) for number in range(len(labels))]


def _named_numeric(columns: list[list[str]], header: list[str]) -> list[int]:
    roles = find_roles(header)
    known = [index for index, name in enumerate(header) if name in roles.values()]
    numeric = [i for i, column in enumerate(columns) if i in known or _is_numeric(column)]
    third = max(header.index(roles["x"]), header.index(roles["y"])) + 1
    if "z" not in roles and third in numeric and third not in known:
        raise ValueError(
            f"z is not among the columns: rename {header[third]!r} if it is z, or else remove it"
        )
    return numeric


def _unnamed_numeric(
    columns: list[list[str]], above: list[list[str]], separator: str | None
) -> list[int]:
    """The numeric columns of a table in which no header names x and y."""
    filled = [index for index, column in enumerate(columns) if column]
    numeric = [index for index in filled if _is_numeric(columns[index])]
    titles = [cells for cells in above if cells]
    names = titles[-1] if titles and len(titles[-1]) == len(columns) else []
    if any(re.match(r"(lat|lon)(g?itude|g)?\b", name.lower()) for name in names):
        raise ValueError("latitude and longitude are angles: project them to x and y first")
    if names and len(numeric) > 3:
        raise ValueError(f"no columns are named x and y among {names}: rename them")
    # Words may label a point. Anything else in a coordinate's place must be reported, not skipped.
    first = next((i for i in filled if i in numeric or not columns[i][0][0].isalpha()), 0)
    places = filled if separator == "\t" else range(len(columns))  # Tabs also pad.
    return sorted({*numeric, *[index for index in places if index >= first][:3]})


def _has_decimal_comma(columns: list[list[str]]) -> bool:
    with_comma = [cell for column in columns for cell in column if "," in cell]
    if not with_comma or any("." in cell for column in columns for cell in column):
        return False
    if all(map(_MAYBE_THOUSANDS.fullmatch, with_comma)):
        for column in columns:
            if 0 < sum("," in cell for cell in column) < len(column):
                raise ValueError(
                    f"the comma in {with_comma[0]!r} may mark decimals or thousands:"
                    " save the file with decimal points and no thousands separator"
                )
    return True
