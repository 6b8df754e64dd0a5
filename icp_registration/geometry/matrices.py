"""Linear algebra for matrices of a few rows, in compiled code.

At this size a call of NumPy or LAPACK costs ten times its arithmetic, and one registration makes
about a hundred. An argument may be larger than the product needs: its top left part is used.
"""

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.compiled import compiled, inlined

_MOST_SWEEPS = 30


@compiled
def product(left: Floats, right: Floats) -> Floats:
    result = np.zeros((len(left), right.shape[1]))
    for row in range(len(left)):
        for k in range(left.shape[1]):
            for column in range(right.shape[1]):
                result[row, column] += left[row, k] * right[k, column]
    return result


@compiled
def transposed(matrix: Floats) -> Floats:
    result = np.empty((matrix.shape[1], len(matrix)))
    for row in range(len(result)):
        for column in range(len(matrix)):
            result[row, column] = matrix[column, row]
    return result


@compiled
def added(first: Floats, second: Floats, factor: float) -> Floats:
    """`first + factor * second`."""
    result = first.copy()
    for row in range(len(first)):
        for column in range(first.shape[1]):
            result[row, column] += factor * second[row, column]
    return result


@compiled
def congruent(rows: Floats, symmetric: Floats) -> Floats:
    """`rows @ symmetric @ rows.T`, exactly symmetric."""
    half, result = product(rows, symmetric), np.empty((len(rows), len(rows)))
    for a in range(len(rows)):
        for b in range(a + 1):
            total = 0.0
            for k in range(rows.shape[1]):
                total += half[a, k] * rows[b, k]
            result[a, b] = result[b, a] = total
    return result


@compiled
def orthonormal(rows: Floats, metric: Floats, damping: float) -> Floats:
    """A basis B of the span of `rows` with `B @ metric @ B.T` = I, by Cholesky's method.

    Within that span, `B.T @ B` is the inverse of `metric`, which is positive semi-definite. Each
    row's squared length under it counts as longer by `damping` times their mean.
    """
    gram, basis = congruent(rows, metric), rows.copy()
    mean = 0.0
    for a in range(len(rows)):
        mean += gram[a, a] / len(rows)
    for a in range(len(rows)):
        squared = max(gram[a, a], 1e-14 * mean) + damping * mean + 1e-30
        for b in range(a + 1, len(rows)):
            share = gram[b, a] / squared
            for k in range(rows.shape[1]):
                basis[b, k] -= share * basis[a, k]
            for c in range(a + 1, len(rows)):
                gram[b, c] -= share * gram[a, c]
        per_length = 1 / np.sqrt(squared)
        for k in range(rows.shape[1]):
            basis[a, k] *= per_length
    return basis


@compiled
def svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """A square matrix's singular values, least first, and its left and right vectors as rows.

    Rows are turned in pairs until all are orthogonal (Hestenes 1958). The right vector of a zero
    value is NaN. Of a positive semi-definite matrix, these are the eigenvalues and eigenvectors.
    """
    size, largest = len(matrix), 1e-307
    for entry in matrix.flat:
        largest = max(largest, abs(entry))
    # Each row, scaled so that its square is in range, is followed by its left vector.
    rows = np.zeros((size, 2 * size))
    for a in range(size):
        rows[a, size + a] = 1
        for k in range(size):
            rows[a, k] = matrix[a, k] / largest
    for _ in range(_MOST_SWEEPS):
        settled = True
        for a in range(size):
            for b in range(a):
                aa, ab, bb = _dot(rows, a, a), _dot(rows, a, b), _dot(rows, b, b)
                if ab * ab > 1e-32 * aa * bb:
                    settled &= ab * ab < 1e-18 * aa * bb
                    _turn(rows, a, b, 2 * ab, bb - aa)
        if settled:
            break
    values, left, right = np.zeros(size), np.empty((size, size)), np.empty((size, size))
    for a in range(size):
        squared, rank = _dot(rows, a, a), 0
        for b in range(size):
            rank += _dot(rows, b, b) < squared or (_dot(rows, b, b) == squared and b < a)
        values[rank] = largest * np.sqrt(squared)
        for k in range(size):
            left[rank, k], right[rank, k] = rows[a, size + k], rows[a, k] / np.sqrt(squared)
    return values, left, right


@compiled
def eigenmodes(matrix: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """Of a positive semi-definite matrix within an `orthonormal` basis, least first, as rows."""
    values, mixes, _ = svd(congruent(basis, matrix))
    return values, product(mixes, basis)


@compiled
def _dot(rows: Floats, a: int, b: int) -> float:
    total = 0.0
    for k in range(len(rows)):
        total += rows[np.uint64(a), k] * rows[np.uint64(b), k]
    return total


@inlined
def _turn(rows: Floats, a: int, b: int, rise: float, run: float) -> None:
    """By the smaller angle whose double has the tangent rise / run."""
    double = np.sqrt(rise * rise + run * run)
    cos, sin = double + abs(run), rise if run >= 0 else -rise
    per_length = 1 / np.sqrt(2 * double * cos)
    cos, sin = cos * per_length, sin * per_length
    for k in range(rows.shape[1]):
        first, second = rows[a, k], rows[b, k]
        rows[a, k], rows[b, k] = cos * first - sin * second, sin * first + cos * second
