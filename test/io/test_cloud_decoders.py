"""Binary files as other programs write them, and as accidents leave them."""

import io
import struct
import tracemalloc

import laspy
import lzf
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scenes import room

import icp_registration as icp

POINTS = np.float32([[1.5, -2, 3], [4, 5.25, -6]])
ROWS = b"1.5 -2 3\n4 5.25 -6\n"
XYZ = b"property float x\nproperty float y\nproperty float z\n"
BINARY_FORMATS = [
    *[("a.pcd", encoding) for encoding in ("binary", "binary_compressed")],
    *[(name, None) for name in ("a.ply", "a.las", "a.laz", "a.npy", "a.npz", "a.bin")],
]
TEXT_FORMATS = [("a.pcd", "ascii"), ("a.ply", "ascii"), ("a.pts", None)]


@pytest.fixture
def read(tmp_path):
    def read_bytes(name, content):
        (tmp_path / name).write_bytes(content)
        return icp.read_cloud(tmp_path / name)

    return read_bytes


def npy_bytes(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "header",
    [
        b"COLUMNS x y z\nPOINTS 2\nDATA ascii\n",
        b"VERSION .5\nFIELDS X Y Z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 1\nHEIGHT 2\nDATA ascii\n",
        b"\xef\xbb\xbffields x y z\r\n\r\n# caf\xe9\r\nwidth 2\r\ndata ASCII\r\n\r\n",
    ],
)
def test_old_and_loose_pcd_headers(read, header):
    assert_array_equal(read("a.PCD", header + ROWS).points, POINTS)


def test_colour_packed_into_a_float(read):
    header = b"FIELDS x y z RGB\nPOINTS 1\nDATA "
    packed = struct.pack("<4B", 30, 20, 10, 0)
    text = b"ascii\n1 2 3 %.9g\n" % struct.unpack("<f", packed)
    for body in text, b"binary\n" + POINTS[0].tobytes() + packed:
        assert read("a.pcd", header + body).colors.tolist() == [[10, 20, 30]]


@pytest.mark.parametrize("padding", [b"", bytes(8)])
def test_compressed_pcd_with_padding_and_a_field_of_two_values(read, padding):
    block = POINTS.T.tobytes() + padding + np.float32([[7, 8], [9, 10]]).tobytes()
    packed = lzf.compress(block, 100)
    header = b"FIELDS x y z _ pair\nCOUNT 1 1 1 1 2\nPOINTS 2\nDATA binary_compressed\n"
    cloud = read("a.pcd", header + struct.pack("<II", len(packed), len(block)) + packed)
    assert_array_equal(cloud.points, POINTS)
    assert {name: v.tolist() for name, v in cloud.fields.items()} == {"pair": [[7, 8], [9, 10]]}


def test_ascii_map_coordinates_keep_their_digits_though_declared_float32(read):
    cloud = read("a.pcd", b"FIELDS x y z\nPOINTS 1\nDATA ascii\n289814.15 4320978.61 170.76\n")
    assert cloud.points.tolist() == [[289814.15, 4320978.61, 170.76]]


def ply_with_lists(form):
    header = (
        b"ply\nformat %s 1.0\nelement face 2\nproperty list ushort int v\nelement vertex 2\n"
        b"property float x\nproperty list uchar int seen\nproperty float y\nproperty float z\n"
        b"end_header\n" % form
    )
    if form == b"ascii":
        return header + b"1 0\n2 0 1\n1.5 0 -2 3\n4 2 8 9 5.25 -6\n"
    order = "<" if b"little" in form else ">"
    faces = struct.pack(order + "HiHii", 1, 0, 2, 0, 1)
    return header + faces + struct.pack(order + "fBfffBiiff", 1.5, 0, -2, 3, 4, 2, 8, 9, 5.25, -6)


PLY_FORMS = [b"ascii", b"binary_little_endian", b"binary_big_endian"]


@pytest.mark.parametrize("form", PLY_FORMS)
def test_ply_with_lists_before_and_within_the_vertices(read, form):
    points = read("a.ply", ply_with_lists(form)).points
    assert_array_equal(points, POINTS)
    assert points.dtype.isnative and points.flags.writeable


@pytest.mark.parametrize("width", [3, 4, 5])
@pytest.mark.parametrize("count", [600, 601, 60_000])
def test_a_raw_scan_shows_its_width_even_where_its_size_fits_all(read, width, count):
    extras = np.column_stack([np.random.default_rng(0).random(count), np.arange(count) % 32])
    table = np.column_stack([room(count=count), extras]).astype("f4")[:, :width]
    assert_array_equal(read("a.bin", table.tobytes()).points, table[:, :3])


@pytest.mark.parametrize(
    "table",
    [
        room(count=600),
        room(count=600).astype("f4").astype("f8"),
        np.column_stack([room(count=600), np.full((600, 3), 128)]).astype("f4"),
        room(count=600)[:, [0, 2]].astype("f4"),
        np.random.default_rng(0).normal(size=(600, 3)).astype("f4"),
    ],
    ids=["float64", "widened float32", "six floats", "two floats", "featureless"],
)
def test_other_raw_layouts_are_refused(read, table):
    with pytest.raises(ValueError, match=r"a\.bin: .*numpy\.fromfile"):
        read("a.bin", table.tobytes())


def test_numpy_arrays_of_several_shapes(read):
    assert_array_equal(read("a.npy", npy_bytes(POINTS[None].astype(">f4"))).points, POINTS)
    assert_array_equal(read("a.npy", npy_bytes(POINTS[:, :2])).points, POINTS * [1, 1, 0])
    assert read("a.npy", npy_bytes(np.c_[POINTS, [7, 9]])).intensity.tolist() == [7, 9]


PCD = b"FIELDS x y z\nPOINTS %d\nDATA %s\n"
PLY = b"ply\nformat %s 1.0\nelement vertex %d\n" + XYZ + b"end_header\n"
REFUSED = [
    ("a.pcd", b"", "empty"),
    ("a.e57", ROWS, "unknown cloud format"),
    ("a.las", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ("a.pcd", PLY % (b"ascii", 2) + ROWS, "not a PCD file"),
    ("a.ply", PCD % (2, b"ascii") + ROWS, "not a PLY file"),
    ("a.laz", ROWS, "not a LAS file"),
    ("a.npy", ROWS, "not a NumPy file"),
    ("a.pcd", PCD % (1, b"ascii") + ROWS, "more than the 1 points"),
    ("a.pcd", b"WIDTH 3\n" + PCD % (2, b"ascii") + ROWS, "WIDTH × HEIGHT"),
    ("a.pcd", b"FIELDS a b c\nPOINTS 2\nDATA ascii\n" + ROWS, "no x and y"),
    ("a.npy", npy_bytes(np.ones((3, 100))), "transpose"),
    ("a.npy", npy_bytes(np.array([{}])), "pickled"),
    ("a.pcd", PCD % (10**15, b"binary"), "limit"),
    ("a.pcd", b"COUNT 1 1 4000000000\n" + PCD % (1, b"binary"), "bytes"),
    ("a.pcd", PCD % (10**8, b"binary") + ROWS, "truncated"),
    ("a.pcd", PCD % (10**8, b"ascii") + ROWS, "truncated"),
    ("a.pcd", PCD % (10**8, b"binary_compressed") + struct.pack("<III", 4, 12 * 10**8, 0), "size"),
    ("a.ply", PLY % (b"binary_big_endian", 10**8) + ROWS, "truncated"),
    ("a.ply", ply_with_lists(PLY_FORMS[1]).replace(b"face 2", b"face %d" % 10**25), "truncated"),
    ("a.ply", ply_with_lists(b"ascii").replace(b"face 2", b"face %d" % 10**25), "truncated"),
    (
        "a.npy",
        npy_bytes(POINTS).replace(b"(2, 3), }" + b" " * 8, b"(100000000, 3), }"),
        "truncated",
    ),
]


@pytest.mark.parametrize(("name", "content", "cause"), REFUSED, ids=[c[2] for c in REFUSED])
def test_a_bad_file_is_named_with_its_cause_and_allocates_little(read, name, content, cause):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
            read(name, content)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def written(folder, name, encoding):
    points = room(count=300).astype("f4")
    icp.write_cloud(folder / name, icp.Cloud(points, intensity=np.ones(300)), encoding=encoding)
    return (folder / name).read_bytes()


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize(("place", "form"), [(100, "<I"), (247, "<Q")], ids=["records", "points"])
@pytest.mark.parametrize("claim", [10**8, 4 * 10**9])
def test_absurd_las_counts_are_refused(read, tmp_path, name, place, form, claim):
    content = bytearray(written(tmp_path, name, None))
    struct.pack_into(form, content, place, claim)
    with pytest.raises(ValueError, match=r"truncated|limit"):
        read(name, content)


@pytest.mark.parametrize("form", range(11))
@pytest.mark.parametrize("extra", [False, True])
def test_laz_chunks_are_walked_and_an_absurd_layer_is_refused(read, tmp_path, form, extra):
    data = laspy.create(point_format=form)
    if extra:
        data.add_extra_dim(laspy.ExtraBytesParams("more", "f4"))
    data.x, data.y, data.z = room(count=120_000).T  # Three chunks.
    data.write(tmp_path / "a.laz")
    content = bytearray((tmp_path / "a.laz").read_bytes())
    assert len(read("a.laz", content)) == len(data.x)
    if form >= 6:
        header = laspy.read(tmp_path / "a.laz").header
        first_layer = header.offset_to_point_data + 8 + header.point_format.size + 4
        struct.pack_into("<I", content, first_layer, 4 * 10**9)
        with pytest.raises(ValueError, match="a chunk is longer"):
            read("a.laz", content)


@pytest.mark.parametrize(("name", "encoding"), BINARY_FORMATS + TEXT_FORMATS)
def test_truncation_is_noticed(read, tmp_path, name, encoding):
    content = written(tmp_path, name, encoding)
    for size in np.linspace(20, len(content) - 60, 25).astype(int):
        # A raw scan that is cut between two points is a valid, smaller one.
        size |= name == "a.bin"
        with pytest.raises(ValueError, match=f"{name}: "):
            read(name, content[:size])


def mutations(content, count):
    rng = np.random.default_rng(0)
    splinters = [b"", b" ", b"\n", b"-", b"0", b"9" * 12, b"\xff\xff\xff\x7f", b'"', b",", b"\0"]
    for _ in range(count):
        damaged = bytearray(content)
        for place in rng.integers(
            0, min(len(content), rng.choice([250, 10**6])), rng.integers(1, 4)
        ):
            splinter = (
                rng.bytes(1) if rng.random() < 0.5 else rng.choice(np.array(splinters, object))
            )
            damaged[place : place + rng.choice([1, len(splinter)])] = splinter
        yield damaged


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "encoding"),
    [*BINARY_FORMATS, *TEXT_FORMATS, ("a.csv", None), *[("lists.ply", f) for f in PLY_FORMS]],
)
def test_damage_gives_a_cloud_or_a_message_and_nothing_else(read, tmp_path, name, encoding):
    content = ply_with_lists(encoding) if name == "lists.ply" else written(tmp_path, name, encoding)
    refused = 0
    for damaged in mutations(content, 100):
        try:
            assert read(name, damaged).points.shape[1] == 3
        except ValueError as error:
            assert name in str(error)
            refused += 1
    assert refused > 0
