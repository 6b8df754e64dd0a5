"""Real ROS messages in the layouts of real drivers, built without the package's encoder."""

import array
from typing import NamedTuple

import numpy as np
from conftest import missing

try:
    from sensor_msgs.msg import PointCloud2, PointField
except ImportError:
    missing("ROS 2 (run `make test`)")

DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}


class Layout(NamedTuple):
    fields: str
    """Words of the form name@offset:type."""
    point_step: int
    width: int | None = None
    """None is one row."""
    row_padding: int = 0
    big_endian: bool = False

    def parsed(self):
        words = (word.replace("@", ":").split(":") for word in self.fields.split())
        return [(name, int(offset), kind) for name, offset, kind in words]

    def dtype(self):
        names, offsets, kinds = zip(*self.parsed(), strict=True)
        formats = [(">" if self.big_endian else "<") + kind for kind in kinds]
        return np.dtype(
            {"names": names, "offsets": offsets, "formats": formats, "itemsize": self.point_step}
        )


XYZ = "x@0:f4 y@4:f4 z@8:f4"
XYZI = f"{XYZ} intensity@12:f4"
LAYOUTS = {
    "bare": Layout(XYZ, 12),
    "velodyne": Layout(f"{XYZI} ring@16:u2 time@18:f4", 22, width=16),
    "ouster": Layout(
        f"{XYZ} intensity@16:f4 t@20:u4 reflectivity@24:u2 ring@26:u2 ambient@28:u2 range@32:u4",
        48,
        width=32,
    ),
    "livox": Layout(f"{XYZI} tag@16:u1 line@17:u1 timestamp@18:f8", 26),
    "hesai": Layout(f"{XYZI} ring@16:u2 timestamp@18:f8", 26),
    "robosense_xyzi": Layout(XYZI, 16, width=16),
    "robosense_xyzif": Layout(f"{XYZI} feature@16:u1", 17, width=16),
    "robosense_dense": Layout(f"{XYZI} ring@16:u2 timestamp@18:f8 feature@26:u1", 27, width=1),
    "realsense": Layout(f"{XYZ} rgb@16:f4", 20),
    "realsense_untextured": Layout(XYZ, 16),
    "gazebo_8": Layout(f"{XYZ} intensity@16:f4 ring@24:u2", 32, width=32),
    "gazebo_9": Layout(f"{XYZI} ring@16:u2", 18, width=32),
    "gazebo_rgbd": Layout(f"{XYZ} rgb@16:f4", 24, width=32),
    "unsorted": Layout("z@1:f4 ring@13:u2 x@9:f4 label@0:i1 y@5:f4", 15),
    "padded_rows": Layout(XYZI, 16, width=32, row_padding=7),
    "doubles": Layout("x@0:f8 y@8:f8 z@16:f8 intensity@24:u1", 25),
    "big_endian": Layout(f"{XYZI} ring@16:u2", 18, big_endian=True),
    "normals": Layout(f"{XYZ} normal_x@16:f4 normal_y@20:f4 normal_z@24:f4 curvature@32:f4", 48),
}


def cloud_message(points, frame="lidar", stamp=0, layout=LAYOUTS["bare"], **columns):
    """Whatever is not given, padding included, is small random bytes. `is_dense` is always set."""
    count, rng = len(points), np.random.default_rng(0)
    width = layout.width or count
    height, row = count // width if count else 1, width * layout.point_step
    packed = rng.integers(1, 64, count * layout.point_step, dtype=np.uint8)
    records = packed.view(layout.dtype())
    for name, values in (dict(zip("xyz", np.transpose(points), strict=True)) | columns).items():
        records[name] = values
    padded = np.pad(packed.reshape(height, row), [(0, 0), (0, layout.row_padding)])
    message = PointCloud2(
        height=height,
        width=width,
        fields=[
            PointField(name=name, offset=offset, datatype=DATATYPES[kind], count=1)
            for name, offset, kind in layout.parsed()
        ],
        is_bigendian=layout.big_endian,
        point_step=layout.point_step,
        row_step=row + layout.row_padding,
        is_dense=True,
    )
    message.data = array.array("B", padded.tobytes())
    message.header.frame_id = frame
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp, 10**9)
    return message


def records_of(message, layout):
    rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.row_step)
    return rows[:, : message.width * message.point_step].copy().ravel().view(layout.dtype())


def xyz_of(message, layout=LAYOUTS["bare"]):
    return np.column_stack([records_of(message, layout)[name] for name in "xyz"]).astype(float)


def assert_other_bytes_equal(first, second, layout):
    """Every byte of every point is the same, apart from coordinates and normals."""
    kept = np.ones(layout.point_step, bool)
    for name, offset, kind in layout.parsed():
        if name in ("x", "y", "z") or name.startswith("normal_"):
            kept[offset : offset + int(kind[1])] = False
    a, b = (records_of(m, layout).view(np.uint8).reshape(-1, len(kept)) for m in (first, second))
    np.testing.assert_array_equal(a[:, kept], b[:, kept])


def _changed(**attributes):
    def change(message):
        for name, value in attributes.items():
            setattr(message, name, value)

    return change


MALFORMATIONS = {
    "truncated": lambda m: setattr(m, "data", m.data[:-5]),
    "no field 'z'": lambda m: m.fields.pop(2),
    "field 'x' must be": lambda m: setattr(m.fields[0], "datatype", 42),
    "field 'y' must be": lambda m: setattr(m.fields[1], "offset", 4000),
    "field 'z' must be": lambda m: setattr(m.fields[2], "datatype", DATATYPES["i4"]),
    "the limit is": _changed(width=2**32 - 1, height=2**32 - 1),
    "row_step": _changed(height=2, width=3, row_step=5),
}
"""Ways to spoil a message, by the words that the refusal must contain."""
