"""Each library behind one interface: prepare a reference, and get a function from scan to pose."""

import kiss_matcher
import numpy as np
import open3d as o3d
import small_gicp
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import icp_registration as icp
from icp_registration.geometry import se3

o3d.utility.set_max_threads(1)
o3d_registration = o3d.pipelines.registration


def ours(reference, method, voxel, distance, cap, threads=1):
    settings = {"voxel_size": voxel, "max_distance": distance, "max_iterations": cap}
    index = icp.Reference(
        reference, method=method, threads=threads, global_search="never", **settings
    )
    return lambda scan, start: icp.register(scan, index, start).transform


def small_gicp_results(reference, method, voxel, distance, cap, threads=1):
    kind = {"point_to_point": "ICP", "point_to_plane": "PLANE_ICP", "gicp": "GICP"}[method]
    if kind == "ICP":
        target = small_gicp.voxelgrid_sampling(reference, voxel, threads)
        tree = small_gicp.KdTree(target, threads)
    else:
        target, tree = small_gicp.preprocess_points(reference, voxel, num_threads=threads)
    # Its default suits metres at street scale, and would stop it early on small things.
    stop = {"max_iterations": cap, "translation_epsilon": 1e-3 * voxel / 0.25}

    def align(scan, start):
        if kind == "GICP":
            source, _ = small_gicp.preprocess_points(scan, voxel, num_threads=threads)
        else:
            source = small_gicp.voxelgrid_sampling(scan, voxel, threads)
        return small_gicp.align(target, source, tree, start, kind, distance, threads, **stop)

    return align


def small_gicp_peer(*settings, **more):
    align = small_gicp_results(*settings, **more)
    return lambda scan, start: align(scan, start).T_target_source


def kiss_matcher_then_gicp(source, reference, voxel, start):
    """The pose, and whether both stages passed it as good. It has no use for a guess."""
    # Its constants suit metres at street scale, so it gets everything at that scale.
    scale = 0.25 / voxel
    moved, target = se3.apply(start, source) * scale, reference.astype(np.float64) * scale
    matcher = kiss_matcher.KISSMatcher(kiss_matcher.KISSMatcherConfig(0.3))
    # Its binding copies point by point. Thinning first spares it that cost.
    thinned = (
        small_gicp.voxelgrid_sampling(p, 0.15).points()[:, :3].astype(np.float32)
        for p in (moved, target)
    )
    rough = matcher.estimate(*thinned)
    result = small_gicp_results(target, "gicp", 0.25, 1.0, 30)(
        moved, se3.from_parts(rough.rotation, rough.translation)
    )
    pose = result.T_target_source.copy()
    pose[:3, 3] /= scale
    return pose @ start, rough.valid and result.converged


def open3d_cloud(points):
    return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(np.asarray(points, np.float64)))


def open3d_results(reference, method, voxel, distance, cap):
    target = open3d_cloud(reference).voxel_down_sample(voxel)
    target.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(10))
    run, estimation = {
        "point_to_point": ("registration_icp", "TransformationEstimationPointToPoint"),
        "point_to_plane": ("registration_icp", "TransformationEstimationPointToPlane"),
        "gicp": ("registration_generalized_icp", "TransformationEstimationForGeneralizedICP"),
    }[method]
    run, estimation = getattr(o3d_registration, run), getattr(o3d_registration, estimation)()
    stop = o3d_registration.ICPConvergenceCriteria(max_iteration=cap)
    return lambda scan, start: run(
        open3d_cloud(scan).voxel_down_sample(voxel), target, distance, start, estimation, stop
    )


def open3d_peer(*settings):
    align = open3d_results(*settings)
    return lambda scan, start: align(scan, start).transformation


def _numpy_voxels(points, voxel):
    cells = np.floor(points / voxel).astype(np.int64)
    cells -= cells.min(axis=0)
    keys = np.ravel_multi_index(cells.T, cells.max(axis=0) + 1)
    _, owners, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(owners, column) / counts for column in points.T])


def numpy_peer(reference, method, voxel, distance, cap):
    """ICP as one would write it with NumPy and SciPy."""
    target = _numpy_voxels(reference, voxel)
    tree = cKDTree(target)
    near = target[tree.query(target, 10)[1]]
    near -= near.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][:, :, 0]

    def align(scan, pose):
        source = _numpy_voxels(scan, voxel)
        for _ in range(cap):
            moved = source @ pose[:3, :3].T + pose[:3, 3]
            gaps, rows = tree.query(moved, distance_upper_bound=distance)
            moved, rows = moved[np.isfinite(gaps)], rows[np.isfinite(gaps)]
            partners = target[rows]
            if method == "point_to_point":
                a, b = moved.mean(axis=0), partners.mean(axis=0)
                turn = Rotation.align_vectors(partners - b, moved - a)[0]
                shift = b - turn.apply(a)
            else:
                jacobian = np.hstack([normals[rows], np.cross(moved, normals[rows])])
                offsets = ((partners - moved) * normals[rows]).sum(axis=1)
                motion = np.linalg.solve(jacobian.T @ jacobian, jacobian.T @ offsets)
                shift, turn = motion[:3], Rotation.from_rotvec(motion[3:])
            pose = se3.from_parts(turn.as_matrix(), shift) @ pose
            if np.linalg.norm(shift) < 4e-3 * voxel and turn.magnitude() < np.radians(0.1):
                break
        return pose

    return align
