"""Correlations with landmarks: Matérn 3/2 for a "surface", and exponential for a "field"."""

import numba
import numpy as np

from sympatry.models.encoding import Matrix

_BLOCK = 512
_HALVINGS = 5


def correlation(term: str, points: Matrix, landmarks: Matrix) -> Matrix:
    """(points, landmarks)."""
    columns, landmarks = (np.array(own, np.float32, order="C") for own in (points.T, landmarks))
    return _correlations(columns, landmarks, term == "surface").T


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _correlations(columns: Matrix, landmarks: Matrix, is_smooth: bool) -> Matrix:
    found, squares = (
        np.empty((len(landmarks), columns.shape[1]), np.float32),
        np.empty(_BLOCK, np.float32),
    )
    for start in range(0, columns.shape[1], _BLOCK):
        first, size = np.uint64(start), min(_BLOCK, columns.shape[1] - start)
        for landmark in range(len(landmarks)):
            squares[:] = 0
            for column in range(len(columns)):
                at = landmarks[landmark, column]
                for i in range(size):
                    gap = columns[column, first + np.uint64(i)] - at
                    squares[i] += gap * gap
            for i in range(size):
                distance = np.sqrt(squares[i])
                decay = _decay(distance)
                found[landmark, first + np.uint64(i)] = decay + decay * distance * np.float32(
                    is_smooth
                )
    return found


@numba.njit(inline="always")
def _decay(x: np.float32) -> np.float32:
    """exp(−x) within 1e-6, by a series and then squarings. Unlike libm's, it vectorises."""
    one = np.float32(1)
    x = x * np.float32(0.5**_HALVINGS)
    x = one if x > one else x
    fall = x * (one - x * (np.float32(1 / 2) - x * (np.float32(1 / 6) - x * np.float32(1 / 24))))
    for _ in range(_HALVINGS):
        fall *= np.float32(2) - fall
    return one - fall


def whitening(term: str, landmarks: Matrix) -> Matrix:
    """Turns correlations with the landmarks into independent features (Nyström's method)."""
    values, vectors = np.linalg.eigh(correlation(term, landmarks, landmarks).astype(np.float64))
    kept = values > 1e-5 * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
