"""Symmetric and coloured ICP, beside Open3D on one thread.

OMP_NUM_THREADS=1 python benchmarks/toolbox.py
"""

import cases
import open3d as o3d
import peers
from speed import CAP, DISTANCE, REAL, cells, means, measure
from tables import print_table, use_cores

import icp_registration as icp
from icp_registration.geometry import se3

registration = o3d.pipelines.registration
STOP = registration.ICPConvergenceCriteria(max_iteration=CAP)


def with_normals(cloud, voxel):
    thinned = cloud.voxel_down_sample(voxel)
    thinned.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(10))
    return thinned


def symmetric(case):
    voxel, target = case.voxel, with_normals(peers.open3d_cloud(case.reference), case.voxel)

    def theirs(scan, start):
        source, kind = with_normals(scan, voxel), registration.TransformationEstimationSymmetric()
        return registration.registration_symmetric_icp(
            source, target, DISTANCE * voxel, start, kind, STOP
        ).transformation

    ours = peers.ours(case.reference, "symmetric", voxel, DISTANCE * voxel, CAP)
    return measure(case, ours, case.source), measure(
        case, theirs, peers.open3d_cloud(case.source), 1
    )


def colored(frame):
    cloud = icp.crop(icp.read_cloud(cases.kinect_file(frame)))
    case, voxel = cases.split(cloud.points, cases.ROOM, frame), cases.ROOM
    rows = cases.split_rows(cloud.points, frame)
    source, reference = (
        cloud.select(rows[0]).transformed(se3.inverse(case.truth)),
        cloud.select(rows[1]),
    )
    converted = [peers.open3d_cloud(part.points) for part in (source, reference)]
    for theirs, part in zip(converted, (source, reference), strict=True):
        theirs.colors = o3d.utility.Vector3dVector(part.colors / 255)
    target, kind = (
        with_normals(converted[1], voxel),
        registration.TransformationEstimationForColoredICP(),
    )

    def align(scan, start):
        thinned = scan.voxel_down_sample(voxel)
        return registration.registration_colored_icp(
            thinned, target, DISTANCE * voxel, start, kind, STOP
        ).transformation

    ours = peers.ours(reference, "colored", voxel, DISTANCE * voxel, CAP)
    return measure(case, ours, source), measure(case, align, converted[0], 1)


def main():
    rows = []
    for job, figures in (
        ("Symmetric ICP", [symmetric(cases.load(name)) for name in REAL]),
        ("Coloured ICP", [colored(frame) for frame in range(3)]),
    ):
        ours, theirs = means(figures)
        rows.append([job, f"{theirs[0] / ours[0]:.1f}×", *cells(ours, theirs)])
    print_table(["Job", "Speed-up", "Ours", "Open3D"], rows)


if __name__ == "__main__":
    use_cores(1)
    main()
