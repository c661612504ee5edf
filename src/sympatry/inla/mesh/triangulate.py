"""Graded triangulations, on a plane or on the globe.

A coarse lattice of equilateral triangles is quartered again and again near the data, and the
triangles beside a finer patch are halved, so no angle on a plane is under 30 degrees.
"""

from collections.abc import Callable
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from sympatry.core.errors import InputError
from sympatry.core.geo import EARTH_RADIUS_KM, Floats, Ints
from sympatry.inla.places import cartesian, local_axes, onto_globe, thinned

if TYPE_CHECKING:
    from shapely import Geometry

MAX_NODES = 500_000
Distance = Callable[[Floats], Floats]
Triangulation = tuple[Floats, Ints]
# The longest edge of a geodesic grid, times its frequency, in Earth radii.
_GEODESIC_EDGE = 1.3232
# From a triangle's centre to its farthest corner, in longest edges, with some to spare.
_RADIUS = 0.6


def require_nodes(count: float) -> None:
    if count > MAX_NODES:
        raise InputError(
            f"This mesh would have {count:,.0f} nodes or more, and the limit is {MAX_NODES:,}. "
            "Raise max_edge: it is in the coordinates' units, or in km for degrees."
        )


def edges_of(triangles: Ints) -> tuple[Ints, Ints]:
    """Each edge's two nodes, and the numbers of each triangle's edges, opposite its corners."""
    one, other = triangles[:, [1, 2, 0]], triangles[:, [2, 0, 1]]
    span = int(triangles.max()) + 1
    codes = np.maximum(one, other) * span + np.minimum(one, other)
    distinct, numbers = np.unique(codes.ravel(), return_inverse=True)
    return np.column_stack(np.divmod(distinct, span)), numbers.reshape(-1, 3)


def distance_to(points: Floats, resolution: float) -> Distance:
    """Distance to the nearest point, too short by at most `resolution`, never too long."""
    # One point for each small cell makes the tree cheap, however many points there are.
    tree = KDTree(thinned(points, resolution / (2 * np.sqrt(points.shape[1]))), balanced_tree=False)
    return lambda places: tree.query(places)[0] - resolution / 2


def graded(
    points: Floats, distance: Distance, edge: float, reach: float, margin: float
) -> Triangulation:
    """Edges of at most `edge` within `reach` of the region, and longer ones out to `margin`."""
    coarse_levels = int(np.log2(max(margin / (2 * edge), 2.0)))
    on_globe = points.shape[1] == 3
    nodes, active, levels = (_globe if on_globe else _lattice)(points, edge, margin)
    finished = []
    for level in range(levels, -1, -1):
        length = edge * 2**level
        away = distance(nodes[active].mean(axis=1)) - _RADIUS * length
        if level >= min(coarse_levels, levels):
            active, away = active[away <= margin], away[away <= margin]
        wholly_fine = np.count_nonzero(away + 2 * _RADIUS * length <= reach)
        require_nodes(max(len(active), wholly_fine * 4.0**level) / 2)
        if level == 0:
            break
        # Each finer patch ends well inside the last, so that neighbours differ by one level.
        near = away <= (np.inf if level > coarse_levels else reach + length - 2 * edge)
        nodes, active, rest = _quarter(nodes, active, near)
        finished.append(rest)
    return _without_spare_nodes(nodes, np.concatenate([*finished, active]))


def _lattice(points: Floats, edge: float, margin: float) -> tuple[Floats, Ints, int]:
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    levels = int(np.ceil(np.log2(max((high - low).max() / (8 * edge), 1.0))))
    steps = edge * 2**levels * np.array([1.0, np.sqrt(0.75)])
    across, up = np.ceil((high - low) / steps).astype(int) + 3
    row, column = np.divmod(np.arange(across * up), across)
    nodes = low + steps * np.column_stack([column + row % 2 / 2 - 1, row - 1])
    here = np.flatnonzero((row < up - 1) & (column < across - 1))
    above, odd = here + across, row[here] % 2
    rising, falling = [here, here + 1, above + odd], [here + 1 - odd, above + 1, above]
    return nodes, np.concatenate([np.column_stack(rising), np.column_stack(falling)]), levels


def icosahedron() -> Floats:
    """Its twelve corners, which are evenly spread over a sphere."""
    signed = [[0, a, b * (1 + np.sqrt(5)) / 2] for a, b in product((-1, 1), repeat=2)]
    return np.concatenate([np.roll(signed, shift, axis=1) for shift in range(3)])


def _globe(points: Floats, edge: float, margin: float) -> tuple[Floats, Ints, int]:
    """A geodesic grid, turned so that it lies the same way under the data wherever they are."""
    needed = 1.01 * _GEODESIC_EDGE * EARTH_RADIUS_KM / edge
    levels = int(np.log2(max(needed / 5, 1.0)))
    frequency = max(int(np.ceil(needed / 2**levels)), 2)
    corners = icosahedron()
    shares = [
        (a, b, frequency - a - b) for a in range(frequency + 1) for b in range(frequency + 1 - a)
    ]
    grid = (np.array(shares) @ corners[ConvexHull(corners).simplices]).reshape(-1, 3)
    grid = grid[np.unique(grid.round(6) + 0.0, axis=0, return_index=True)[1]]
    triangles = ConvexHull(onto_globe(grid)).simplices.astype(np.int64)
    return onto_globe(grid) @ local_axes(points), triangles, levels


def _quarter(nodes: Floats, triangles: Ints, chosen: Ints) -> tuple[Floats, Ints, Ints]:
    """New nodes, the quarters of the chosen triangles, and the others made to fit them."""
    ends, edges = edges_of(triangles)
    split = np.zeros(len(ends), bool)
    while True:
        split[edges[chosen]] = True
        hanging = split[edges].sum(axis=1)
        if ((hanging > 1) == chosen).all():
            break
        chosen = hanging > 1
    added = nodes[ends[split]].mean(axis=1)
    middle = (len(nodes) + np.cumsum(split) - 1)[edges]
    six = np.column_stack([triangles[chosen], middle[chosen]])
    quarters = six[:, [0, 5, 4, 1, 3, 5, 2, 4, 3, 3, 4, 5]].reshape(-1, 3)
    which, side = np.nonzero(split[edges] & ~chosen[:, None])
    a, b, c = (triangles[which, (side + turn) % 3] for turn in range(3))
    halves = [
        np.column_stack(half) for half in ([a, b, middle[which, side]], [a, middle[which, side], c])
    ]
    nodes = np.concatenate([nodes, onto_globe(added) if nodes.shape[1] == 3 else added])
    return nodes, quarters, np.concatenate([triangles[hanging == 0], *halves])


def _without_spare_nodes(nodes: Floats, triangles: Ints) -> Triangulation:
    used, renumbered = np.unique(triangles.ravel(), return_inverse=True)
    return nodes[used], renumbered.reshape(-1, 3)


class Outline:
    """A user's polygon. On the globe it is handled in a stereographic plane, which keeps angles."""

    def __init__(self, polygon: "Geometry", lonlat: bool) -> None:
        import shapely

        kinds = (shapely.Polygon, shapely.MultiPolygon)
        if not isinstance(polygon, kinds) or polygon.is_empty or not polygon.is_valid:
            raise InputError("boundary must be a valid shapely Polygon or MultiPolygon.")
        self.axes = None
        if lonlat:
            polygon = polygon.segmentize(0.5)
            self.axes = local_axes(cartesian(shapely.get_coordinates(polygon), True))
            polygon = shapely.transform(polygon, lambda xy: self._flat(cartesian(xy, True)))
            # Parts that were cut at the date line meet again here.
            polygon = shapely.union_all(
                shapely.buffer(shapely.get_parts(polygon), 1e-6, join_style="mitre")
            )
        self.polygon = polygon
        self.corners = self._lifted(shapely.get_coordinates(polygon))

    def _flat(self, points: Floats) -> Floats:
        if self.axes is None:
            return points
        turned = onto_globe(points) @ self.axes.T
        return 2 * turned[:, :2] / np.maximum(1 + turned[:, 2:] / EARTH_RADIUS_KM, 1e-9)

    def _lifted(self, flat: Floats) -> Floats:
        if self.axes is None:
            return flat
        height = EARTH_RADIUS_KM - (flat**2).sum(axis=1) / (4 * EARTH_RADIUS_KM)
        return onto_globe(np.column_stack([flat, height])) @ self.axes

    def distance(self, resolution: float) -> Distance:
        import shapely

        require_nodes(
            max(self.polygon.length / 8, self.polygon.area / (32 * resolution)) / resolution
        )
        rim = self._lifted(shapely.get_coordinates(self.polygon.segmentize(resolution)))
        to_rim = distance_to(rim, resolution)

        def measure(places: Floats) -> Floats:
            inside = shapely.contains_xy(self.polygon, *self._flat(places).T)
            return np.where(inside, 0.0, np.maximum(to_rim(places) - resolution / 2, 0.0))

        return measure

    def filled(self, edge: float) -> Triangulation:
        """Triangles that end at the outline: a lattice within it, then Delaunay refinement."""
        import shapely

        spacing = edge / 1.2  # the strip between the lattice and the outline has longer edges
        require_nodes(self.polygon.area / spacing**2)
        # Detail far finer than the triangles would only add slivers; growing first loses no area.
        simple = self.polygon.simplify(edge / 20)
        if not simple.covers(self.polygon):
            simple = self.polygon.buffer(edge / 18, join_style="mitre").simplify(edge / 20)
        rings = shapely.get_rings(shapely.get_parts(simple.segmentize(spacing)))
        loops = [shapely.get_coordinates(ring)[:-1] for ring in rings]
        rim, starts = np.concatenate(loops), np.cumsum([0, *map(len, loops)])
        following = np.arange(1, len(rim) + 1)
        following[starts[1:] - 1] = starts[:-1]
        rim, number = np.unique(rim, axis=0, return_inverse=True)
        lattice = graded(rim, Outline(simple, False).distance(spacing), spacing, 0.0, 0.0)[0]
        inner = lattice[shapely.contains_xy(simple.buffer(-spacing / 2), *lattice.T)]
        segments = np.column_stack([number, number[following]])
        while True:
            nodes, triangles = _delaunay(np.vstack([rim, inner]), segments, edge / 100)
            ends = nodes[edges_of(triangles)[0]]
            too_long = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) > edge
            if not too_long.any():
                return _without_spare_nodes(self._lifted(nodes), triangles)
            inner = np.vstack([inner, ends[too_long].mean(axis=1)])


def _delaunay(vertices: Floats, segments: Ints, shortest: float) -> Triangulation:
    """The triangles within closed loops of segments, refined to angles of 25 degrees or more."""
    import pythoncdt as cdt

    mesh: Any = cdt.Triangulation(
        cdt.VertexInsertionOrder.AUTO, cdt.IntersectingConstraintEdges.TRY_RESOLVE, 0.0
    )
    mesh.insert_vertices(vertices)
    mesh.insert_edges(segments.astype(np.uintc))
    outside = mesh.collect_outer_triangles_and_holes()
    angle = cdt.RefinementCriterion.SMALLEST_ANGLE
    mesh.refine_triangles(MAX_NODES, angle, np.radians(25), outside, shortest)
    mesh.finalize_triangulation(outside)
    nodes = np.column_stack([mesh.vertices_array()[axis] for axis in "xy"])
    return nodes, mesh.triangles_array()["vertices"].astype(np.int64)
