"""Text clouds as people save them give the same points, or a message that names the cause."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import icp_registration as icp

POINTS = [[1.5, -2, 3], [4, 5.25, -6], [7, 8, 9.5]]
PLAIN = "1.5 -2 3\n4 5.25 -6\n7 8 9.5\n"
CSV = PLAIN.replace(" ", ",")

SAME = {
    "plain": PLAIN,
    "no last newline": PLAIN.strip(),
    "windows": "\ufeffX,Y,Z\r\n" + CSV.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(" ", "\t"),
    "padded": PLAIN.replace(" ", "  \t ").replace("\n", " \n  "),
    "comma and space": "x, y, z\n" + PLAIN.replace(" ", ", "),
    "trailing separators": "x,y,z,,\n" + CSV.replace("\n", ",,\n"),
    "leading separator": ",x,y,z\n," + CSV.replace("\n", "\n,"),
    "decimal commas": "sep=;\nx;y;z\n" + PLAIN.replace(" ", ";").replace(".", ","),
    "decimal commas and spaces": PLAIN.replace(".", ","),
    "quoted": '"x","y","z"\n"1,5","-2","3"\n"4","5,25","-6"\n"7","8","9,5"\n',
    "title": "Survey of hall 2,,\n2024-05-06,,\n,,\nx,y,z\n" + CSV,
    "title without header": "Hall 2 survey\n" + PLAIN,
    "title that mentions x and y": "Values of x and y\nx y z\n" + PLAIN,
    "empty rows": CSV.replace("\n", "\n\n,,\n"),
    "comments": "# by 3 2 1\n1.5 -2 3 # first\n// more\n4 5.25 -6\n7 8 9.5\n# end",
    "units": "X (m) Y (m) Z (m)\n" + PLAIN,
    "units row": "x,y,z\nm,m,m\n" + CSV,
    "cloudcompare": "//X,Y,Z\n3\n" + CSV,
    "other order": "z,id,y,x\n3,1,-2,1.5\n-6,2,5.25,4\n9.5,3,8,7\n",
    "other order in a comment": "# z y x\n3 -2 1.5\n-6 5.25 4\n9.5 8 7\n",
    "survey": 'Point,Northing,Easting,Elevation,Note\nA,-2,1.5,3,\nB,5.25,4,-6,"a, b"\nC,8,7,9.5,',
    "labels": "P1 1.5 -2 3\nP2 4 5.25 -6\nP3 7 8 9.5\n",
    "numbered labels": "name,x,y,z\nP # 1,1.5,-2,3\nP # 2,4,5.25,-6\nP # 3,7,8,9.5\n",
    "pandas": "0,1,2\n" + CSV,
    "spellings": "+1.5E0 −2 3.\n4 525e-2 -6\n7 8 9.5\n",
}
REFUSED = {
    "no points found": "Dear reader,\nthere is nothing here.\n",
    "line 2: it has 2 values": "1 2 3\n4 5\n7 8 9\n",
    "line 3: it has 4 values": "1,2,3\n4,5,6\n7,8,9,1\n",
    "line 3: a coordinate is missing": "x,y,z\n1,2,3\n4,,6\n",
    "line 1: 'l.5' is not a plain number": "l.5 2 3\n" + PLAIN,
    "line 5: 'Total'": "x,y,z\n" + CSV + "Total,1,2\n",
    "line 2: '1,000.5'": "x;y;z\n1,000.5;2;3\n",
    "line 1: '3m'": "1 2 3m\n4 5 6m\n",
    "line 2: '#VALUE!'": "1,2,3\n#VALUE!,5,6\n7,8,9\n",
    "line 1: '1-'": "1-,2,3,4\n5-,6,7,8\n",
    "line 1: a coordinate is missing": "1,,3\n4,,6\n",
    "line 2: a quote is not closed": 'x,y,z,note\n1,2,3,"a\nb"\n',
    "line 4: 'The end' is not a point": CSV + "The end",
    "decimals or thousands": "x;y;z\n1,234;5;6\n987;5;6\n",
    "first column counts the rows": "".join(f"{i} 0.5 1.5 {i % 2}\n" for i in range(9)),
    "latitude and longitude": "lat,lon,alt\n" + CSV,
    "no columns are named x and y": "t,a,b,c\n5,1,2,3\n",
    "two columns are named 'x'": "x,y,x\n" + CSV,
    "z is not among": "x,y,zed\n" + CSV,
    "3 of 10 points": "10\n" + PLAIN,
    "transpose": ("1.5 " * 50 + "\n") * 3,
    "UTF-16": PLAIN.encode("utf-16").decode("latin-1"),
}


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "a.txt").write_bytes(text.encode())
        return icp.read_cloud(tmp_path / "a.txt")

    return read_text


@pytest.mark.parametrize("form", SAME)
def test_the_same_points_in_another_form(read, form):
    assert read(SAME[form]).points.tolist() == POINTS


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_damaged_or_ambiguous_is_refused(read, cause):
    with pytest.raises(ValueError, match=f"a.txt: .*{cause}"):
        read(REFUSED[cause])


def test_unnamed_columns_are_known_by_place_and_value(read):
    assert read("1 2\n3 5\n").points.tolist() == [[1, 2, 0], [3, 5, 0]]
    assert read("1 2 3 0.5\n").intensity.tolist() == [0.5]
    cloud = read("1 2 3 -900 10 20 30 0 0.6 -0.8\n")
    assert cloud.intensity.tolist() == [-900]
    assert cloud.colors.tolist() == [[10, 20, 30]]
    assert cloud.normals.tolist() == [[0, 0.6, -0.8]]
    assert list(read("1 2 3 -4 5 6\n").fields) == ["column_4", "column_5", "column_6"]


def test_empty_cells_are_missing_values(read):
    cloud = read("x,y,z,intensity\n1,2,3,\n,,,5\n")
    assert_array_equal(cloud.points, [[1, 2, 3], [np.nan] * 3])
    assert_array_equal(cloud.intensity, [np.nan, 5])


def test_a_fault_deep_in_a_large_file_is_found_by_its_line(read):
    assert len(read(PLAIN * 60_000)) == 180_000
    with pytest.raises(ValueError, match="line 180001: "):
        read(PLAIN * 60_000 + "1 2")
