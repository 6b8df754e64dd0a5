"""Symmetric and coloured ICP, normals and outlier removal, beside Open3D on one thread.

OMP_NUM_THREADS=1 python benchmarks/toolbox.py
"""

import cases
import open3d as o3d
import peers
from speed import CAP, DISTANCE, REAL, cells, means, measure
from tables import geometric_mean, print_table, timed, use_cores

import icp_registration as icp
from icp_registration.geometry import se3

registration = o3d.pipelines.registration
STOP = registration.ICPConvergenceCriteria(max_iteration=CAP)
CLOUDS = ["small_gicp_pair", "kitti_pair", "kinect 0 halves", "bunny 45°", "ouster 2→0"]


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


def whole_cloud_times(case):
    points, cloud, radius = case.source, peers.open3d_cloud(case.source), 2 * case.voxel
    jobs = {
        "Normals, 20 neighbours": (
            lambda: icp.estimate_normals(points, 20),
            lambda: cloud.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(20)),
        ),
        "Statistical outliers, 20 neighbours": (
            lambda: icp.remove_statistical_outliers(points, 20, 2.0),
            lambda: cloud.remove_statistical_outlier(21, 2.0),  # It counts the point itself.
        ),
        "Radius outliers, 5 within 2 voxels": (
            lambda: icp.remove_radius_outliers(points, radius, 5),
            lambda: cloud.remove_radius_outlier(5, radius),
        ),
    }
    return {job: [timed(run, repeats=2)[1] for run in both] for job, both in jobs.items()}


def main():
    rows = []
    for job, figures in (
        ("Symmetric ICP", [symmetric(cases.load(name)) for name in REAL]),
        ("Coloured ICP", [colored(frame) for frame in range(3)]),
    ):
        ours, theirs = means(figures)
        rows.append([job, f"{theirs[0] / ours[0]:.1f}×", *cells(ours, theirs)])
    times = [whole_cloud_times(cases.load(name)) for name in CLOUDS]
    for job in times[0]:
        ours, theirs = (geometric_mean([row[job][k] for row in times]) for k in range(2))
        rows.append([job, f"{theirs / ours:.1f}×", f"{ours:.0f} ms", f"{theirs:.0f} ms"])
    print_table(["Job", "Speed-up", "Ours", "Open3D"], rows)


if __name__ == "__main__":
    use_cores(1)
    main()
