"""Poses from FPFH matches, of which nearly all may be wrong.

Right matches keep all distances between one another, so they form a clique in the graph of
matches that agree pairwise. Growing cliques finds them at inlier shares where RANSAC would need
millions of draws, and needs no random numbers.
"""

import numpy as np
from numpy.typing import NDArray

from icp_registration.arrays import Floats, Singles
from icp_registration.compiled import as_int, compiled, inlined
from icp_registration.geometry import fpfh
from icp_registration.geometry.se3 import moved_by
from icp_registration.parallel import in_chunks
from icp_registration.registration.search.keypoints import Keypoints
from icp_registration.registration.solvers import svd_step

_MOST_POSES = 100
_SMALLEST_CLIQUE = 4
Words = NDArray[np.uint64]


def poses_from_features(source: Keypoints, reference: Keypoints, threads: int) -> Floats:
    """(K, 4, 4) local poses."""
    ours, theirs = source.descriptors, np.ascontiguousarray(reference.descriptors.T)
    found = np.concatenate(
        in_chunks(lambda rows: fpfh.most_alike(ours[rows], theirs)[0], len(ours), threads, 256)
    )
    a = np.vstack([source.columns, source.patches[:3]])
    b = np.vstack(
        [reference.columns.take(found, axis=1), reference.patches[:3].take(found, axis=1)]
    )
    return _clique_poses(_agreements(a, b, source.size), a, b)


@compiled
def _agreements(a: Singles, b: Singles, size: float) -> Words:
    """A bit for each two matches that a rigid motion could both satisfy. Rows: x y z, normal."""
    count = a.shape[1]
    words = (count + 63) // 64
    graph, agrees = np.zeros((count, words), np.uint64), np.zeros(count, np.uint8)
    slack, least = np.float32(size), np.float32(2 * size)
    for i in range(count):
        for j in range(count):
            ours, our_cosine = _relation(a, i, j)
            theirs, their_cosine = _relation(b, i, j)
            alike = (abs(ours - theirs) < slack) & (
                abs(our_cosine - their_cosine) < np.float32(0.35)
            )
            agrees[j] = alike & (min(ours, theirs) > least)
        for word in range(words):
            bits, part = np.uint64(0), agrees[64 * word : 64 * word + 64]
            for bit in range(len(part)):
                bits |= np.uint64(part[bit]) << np.uint64(bit)
            graph[i, word] = bits
    return graph


@inlined
def _relation(c: Singles, i: int, j: int) -> tuple[np.float32, np.float32]:
    x, y, z = c[0, j] - c[0, i], c[1, j] - c[1, i], c[2, j] - c[2, i]
    cosine = c[3, j] * c[3, i] + c[4, j] * c[4, i] + c[5, j] * c[5, i]
    return np.sqrt(x * x + y * y + z * z), abs(cosine)


@inlined
def _ones(word: np.uint64) -> np.uint64:
    """The number of set bits. LLVM knows this pattern, and emits one instruction for it."""
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@compiled
def _best_connected(graph: Words, members: Words) -> int:
    """The member that agrees with most other members, or -1 if there are none."""
    best, most, one = -1, np.uint64(0), np.uint64(1)
    for word in range(len(members)):
        bits = members[word]
        while bits:
            member = 64 * word + as_int(_ones(~bits & (bits - one)))
            bits &= bits - one
            links = one
            for k in range(len(members)):
                links += _ones(graph[member, k] & members[k])
            if links > most:
                best, most = member, links
    return best


@compiled
def _clique_poses(graph: Words, a: Singles, b: Singles) -> Floats:
    """Grow a clique from each match that is in none yet, and fit poses to the largest."""
    count = len(graph)
    cliques, sizes = np.zeros((count, count), np.bool_), np.zeros(count, np.int32)
    covered = np.zeros(count, np.bool_)
    for seed in range(count):
        if covered[seed]:
            continue
        member, members = seed, graph[seed].copy()
        while member >= 0 and sizes[seed] < 40:
            cliques[seed, member] = covered[member] = True
            sizes[seed] += 1
            for k in range(len(members)):
                members[k] &= graph[member, k]
            member = _best_connected(graph, members)
    poses, identity = np.empty((_MOST_POSES, 4, 4)), np.eye(4)
    weights = np.empty(count, np.float32)
    for found in range(_MOST_POSES):
        seed = int(np.argmax(sizes))
        if sizes[seed] < _SMALLEST_CLIQUE:
            return poses[:found]
        sizes[seed] = 0
        for i in range(count):
            weights[i] = cliques[seed, i]
        pose = moved_by(identity, svd_step(a, b, weights, identity, False, False))
        for row in range(4):
            for column in range(4):
                poses[found, row, column] = pose[row, column]
    return poses
