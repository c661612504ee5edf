"""The kernel that finds places among triangles."""

from numpy import uint64

from sympatry.core.geo import Floats, Ints
from sympatry.inla.linalg._symbolic import kernel


@kernel
def locate(
    points: Floats,
    cells: Ints,
    start: Ints,
    members: Ints,
    inverses: Floats,
    found: Ints,
    weights: Floats,
) -> None:
    """Each point's triangle (left as it was if none) among its cell's, and its weights there."""
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for entry in range(start[cells[i]], start[cells[i] + 1]):
            t = uint64(members[uint64(entry)])
            a = inverses[t, 0] * x + inverses[t, 1] * y + inverses[t, 2] * z
            b = inverses[t, 3] * x + inverses[t, 4] * y + inverses[t, 5] * z
            c = inverses[t, 6] * x + inverses[t, 7] * y + inverses[t, 8] * z
            if (a > -1e-7) & (b > -1e-7) & (c > -1e-7):
                found[i], total = members[entry], a + b + c
                weights[i, 0], weights[i, 1], weights[i, 2] = a / total, b / total, c / total
                break
