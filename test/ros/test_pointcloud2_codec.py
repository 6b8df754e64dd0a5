import array
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import (
    LAYOUTS,
    MALFORMATIONS,
    XYZ,
    Layout,
    assert_other_bytes_equal,
    cloud_message,
    records_of,
    xyz_of,
)
from scenes import pose

from icp_registration.geometry.cloud import Cloud
from icp_registration.io.pointcloud2 import Field, decode, encode, same_content, transformed

POINTS = np.random.default_rng(0).normal(0, 5, (96, 3)).astype(np.float32)
MOTION = pose(1, 2, 3, roll=10, pitch=20, yaw=30)


def moved(message):
    return transformed(message, decode(message), MOTION)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_is_read(layout):
    message = cloud_message(POINTS, layout=layout)
    cloud, records = decode(message), records_of(message, layout)
    np.testing.assert_array_equal(cloud.points, POINTS)
    assert cloud.points.flags.c_contiguous
    for name in set(records.dtype.names) - {"x", "y", "z", "rgb"}:
        if not name.startswith("normal_"):
            found = cloud.intensity if name == "intensity" else cloud.fields[name]
            np.testing.assert_array_equal(found, records[name])


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_moving_a_message_keeps_its_shape_and_other_bytes(layout):
    message = cloud_message(POINTS, layout=layout)
    before, result = bytes(message.data), moved(message)
    expected = POINTS @ MOTION[:3, :3].T + MOTION[:3, 3]
    np.testing.assert_allclose(xyz_of(result, layout), expected, atol=1e-5)
    assert_other_bytes_equal(message, result, layout)
    assert (result.height, result.width) == (message.height, message.width)
    assert len(result.data) == len(POINTS) * layout.point_step
    assert result.is_dense and bytes(message.data) == before


def test_normals_are_turned_but_not_shifted():
    message = cloud_message(POINTS, layout=LAYOUTS["normals"], normal_x=0, normal_y=0, normal_z=1)
    np.testing.assert_allclose(decode(moved(message)).normals, [MOTION[:3, 2]] * 96, atol=1e-6)


def test_no_returns_become_nan_whatever_is_dense_claimed():
    points = POINTS.copy()
    points[:4] = [[0, 0, 0], [0, 0, 0], [np.inf, 1, 1], [1, np.nan, 1]]
    result = moved(cloud_message(points))
    assert np.isnan(xyz_of(result)[:4]).all() and np.isfinite(xyz_of(result)[4:]).all()
    assert not result.is_dense


@pytest.mark.parametrize("big_endian", [False, True])
def test_packed_colours_are_red_green_blue(big_endian):
    layout = Layout(f"{XYZ} rgba@12:u4", 16, big_endian=big_endian)
    cloud = decode(cloud_message(POINTS, layout=layout, rgba=0xFF102030))
    assert cloud.colors.tolist() == [[0x10, 0x20, 0x30]] * 96


@pytest.mark.parametrize("words", MALFORMATIONS)
def test_a_malformed_message_is_refused_with_the_cause(words):
    message = cloud_message(POINTS)
    MALFORMATIONS[words](message)
    with pytest.raises(ValueError, match=words):
        decode(message)


def test_harmless_slips_of_publishers_are_put_up_with():
    message = cloud_message(POINTS, layout=LAYOUTS["velodyne"])
    message.row_step, message.fields[0].count = 0, 0
    message.fields[3].datatype, message.fields[4].offset = 99, 1000
    cloud = decode(message)
    np.testing.assert_array_equal(cloud.points, POINTS)
    assert list(cloud.fields) == ["time"]


def test_an_empty_message_is_an_empty_cloud():
    message = type(cloud_message(POINTS))()
    assert len(decode(message)) == 0 and len(moved(message).data) == 0


SMALL = st.integers(0, 40) | st.sampled_from([2**31, 2**32 - 1])
NAMES = st.sampled_from(["x", "y", "z", "rgb", "intensity", "nx", "ny", "nz", ""])
FIELDS = st.builds(Field, NAMES, SMALL, st.integers(0, 9), st.sampled_from([0, 1, 3, 2**32 - 1]))


@settings(max_examples=400)
@given(st.tuples(SMALL, SMALL, SMALL, SMALL), st.lists(FIELDS, max_size=5), st.booleans())
def test_any_header_gives_a_cloud_or_a_plain_refusal(sizes, fields, big_endian):
    message = SimpleNamespace(
        **dict(zip(["height", "width", "point_step", "row_step"], sizes, strict=True)),
        fields=[*fields, Field("x", 0, 7), Field("y", 4, 7), Field("z", 8, 7)],
        is_bigendian=big_endian,
        data=np.full(3000, 7, np.uint8),
    )
    try:
        assert len(decode(moved(message))) == message.height * message.width
    except ValueError as error:
        assert str(error).startswith(("it ", "its ")), "an error leaked out of NumPy"


def test_a_cloud_survives_encoding_with_its_attributes():
    rng = np.random.default_rng(1)
    fields = {"ring": np.arange(96, dtype=">u2"), "id": np.arange(96), "flag": np.ones(96, bool)}
    fields["histogram"] = rng.random((96, 4), np.float32)
    colors = rng.integers(0, 256, (96, 3), np.uint8)
    cloud = Cloud(POINTS, POINTS[::-1], colors, rng.random(96, np.float32), fields)
    back = decode(encode(cloud))
    for name in "points", "normals", "colors", "intensity":
        np.testing.assert_array_equal(getattr(back, name), getattr(cloud, name))
    for name, values in fields.items():
        np.testing.assert_array_equal(back.fields[name], values)


@pytest.mark.parametrize("colors", [np.array([1.0, 0.2, 0]), np.uint16([65535, 51 << 8, 0])])
def test_other_colour_ranges_become_bytes(colors):
    assert decode(encode(Cloud(POINTS[:1], colors=colors[None]))).colors.tolist() == [[255, 51, 0]]


def test_doubles_are_kept_only_where_singles_would_round_the_cloud():
    near, far = POINTS.astype(float), POINTS + np.array([5e5, 5.4e6, 100])
    assert decode(encode(Cloud(near))).points.dtype == np.float32
    np.testing.assert_array_equal(decode(encode(Cloud(far))).points, far)


def test_content_is_compared_without_the_stamp():
    first, changed = cloud_message(POINTS, stamp=1), cloud_message(POINTS)
    changed.data = changed.data[:-1] + array.array("B", [changed.data[-1] ^ 1])
    assert same_content(first, cloud_message(POINTS, stamp=2))
    assert not same_content(first, changed)
    assert not same_content(first, cloud_message(POINTS, "other"))


def test_a_recorded_message_with_26_byte_points(data):
    from rclpy.serialization import deserialize_message

    recorded = (data / "bags" / "pointcloud2_step26.cdr").read_bytes()
    message = deserialize_message(recorded, type(cloud_message(POINTS)))
    np.testing.assert_array_equal(decode(message).points, xyz_of(message, LAYOUTS["hesai"]))
