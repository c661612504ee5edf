"""Triangle meshes, their finite elements, and finding places on them."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pyproj import CRS
from scipy import sparse
from scipy.spatial import KDTree

from sympatry.core.errors import InputError, require_positive
from sympatry.core.geo import EARTH_RADIUS_KM, Floats, Ints
from sympatry.core.storage import storable
from sympatry.inla.mesh import _kernels, triangulate
from sympatry.inla.places import cartesian, degrees, extent, named_coordinates, numbers

if TYPE_CHECKING:
    from shapely import Geometry

    from sympatry.plot.style import Drawn, Target

# The default edge and margin, as shares of the data's extent.
EDGE_SHARE, MARGIN_SHARE = 1 / 30, 0.3


@storable("inla.Mesh", holds="nodes triangles lonlat")
class Mesh:
    """Triangles on a plane or, with `lonlat`, on the globe.

    `nodes` is (n_nodes, 2): x and y, or longitude and latitude in degrees.
    `triangles` is (n_triangles, 3): node numbers, counted from 0.
    """

    def __init__(self, nodes: ArrayLike, triangles: ArrayLike, lonlat: bool = False) -> None:
        self.nodes = _pairs(nodes, "The mesh's nodes").copy()
        triangulate.require_nodes(len(self.nodes))
        corners = numbers(triangles, "The mesh's triangles")
        if corners.ndim != 2 or corners.shape[1] != 3 or not len(corners) or (corners % 1).any():
            raise InputError("The mesh's triangles must be node numbers, shaped (n_triangles, 3).")
        self.triangles = np.ascontiguousarray(corners, dtype=np.int64)
        self.lonlat = bool(lonlat)
        self._check_triangles()

    def check_loaded(self) -> None:
        Mesh(self.nodes, self.triangles, self.lonlat)

    def _check_triangles(self) -> None:
        low, high = self.triangles.min(), self.triangles.max()
        if low < 0 or high >= len(self.nodes):
            raise InputError(
                f"The mesh's triangles name nodes {low} to {high}, but there are "
                f"{len(self.nodes)} nodes, counted from 0. Subtract 1 from a mesh made in R."
            )
        if not (uses := np.bincount(self.triangles.ravel(), minlength=len(self.nodes))).all():
            raise InputError(f"Node {uses.argmin()} of the mesh is in no triangle. Remove it.")
        if (flat := self.areas <= 1e-10 * (self._sides**2).sum(axis=(1, 2))).any():
            raise InputError(f"Triangle {flat.argmax()} of the mesh has no area. Remove it.")

    @classmethod
    def around(
        cls,
        points: ArrayLike | pd.Index | None = None,
        max_edge: float | None = None,
        margin: float | None = None,
        boundary: "Geometry | None" = None,
        lonlat: bool | None = None,
    ) -> "Mesh":
        """A mesh that is fine near the points, or within a polygon, and coarser in a margin.

        `points` is (n, 2), or a table or index with x and y, or lon and lat. `max_edge` and
        `margin` are in the coordinates' units, or in km for degrees. `boundary` is a shapely
        polygon in the same coordinates; with `margin=0` the mesh ends at its outline.
        """
        if points is None and boundary is None:
            raise InputError("Mesh.around needs points, a boundary polygon, or both.")
        sites = None
        if points is not None:
            coordinates, named_lonlat = _coordinates(points)
            lonlat = named_lonlat if lonlat is None else lonlat
            sites = cartesian(coordinates, lonlat)
        outline = None if boundary is None else triangulate.Outline(boundary, bool(lonlat))
        parts = [sites, None if outline is None else outline.corners]
        every = np.concatenate([part for part in parts if part is not None])
        span = extent(every)
        if span == 0 and max_edge is None:
            raise InputError("All the points are in one place, so give the mesh's max_edge.")
        edge = EDGE_SHARE * span if max_edge is None else require_positive("max_edge", max_edge)
        if margin is None:
            margin = max(MARGIN_SHARE * span, 2 * edge)
        elif margin != 0:
            require_positive("margin", margin)
        if outline is None:
            return cls.near(every, edge, margin)
        if margin == 0:
            return cls._of(*outline.filled(edge))
        to_region, to_any = outline.distance(edge / 4), triangulate.distance_to(every, edge / 4)

        def distance(places: Floats) -> Floats:
            return np.minimum(to_region(places), to_any(places))

        return cls._of(*triangulate.graded(every, distance, edge, 0.0, margin))

    @classmethod
    def near(cls, sites: Floats, edge: float, margin: float) -> "Mesh":
        """The mesh of `around` for Cartesian sites: (n, 2), or (n, 3) km on the globe."""
        distance = triangulate.distance_to(sites, edge / 2)
        return cls._of(*triangulate.graded(sites, distance, edge, margin / 10, margin))

    @classmethod
    def _of(cls, points: Floats, triangles: Ints) -> "Mesh":
        lonlat = points.shape[1] == 3
        return cls(degrees(points) if lonlat else points, triangles, lonlat)

    def __repr__(self) -> str:
        surface = ", on the globe" if self.lonlat else ""
        return f"Mesh({len(self.nodes):,} nodes, {len(self.triangles):,} triangles{surface})"

    def plot(self, sites: ArrayLike | None = None, *, ax: "Target" = None) -> "Drawn":
        """Draw the triangles, and any `sites` in the mesh's own coordinates."""
        from sympatry.plot import maps, overlays, style, subjects

        crs = CRS.from_epsg(4326) if self.lonlat else None
        panel = subjects.mesh_map(self.nodes[self.triangles], crs)
        if sites is not None:
            places = panel.frame.placed(_coordinates(sites)[0], crs)
            panel = replace(panel, marks=[overlays.Marks("Site", places)])
        return style.shown(maps.maps([panel], ax=ax), ax)

    def __deepcopy__(self, memo: dict[int, object]) -> "Mesh":
        return self  # a mesh never changes, so the clones of an estimator share its caches

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    @property
    def points(self) -> Floats:
        """The nodes in Cartesian form: (n, 2), or (n, 3) km on the globe."""
        return cartesian(self.nodes, self.lonlat)

    @property
    def _sides(self) -> Floats:
        corners = self.points[self.triangles]
        return corners[:, [2, 0, 1]] - corners[:, [1, 2, 0]]

    @property
    def areas(self) -> Floats:
        """Each triangle's area."""
        one, other, _ = self._sides.transpose(1, 0, 2)
        if self.lonlat:
            return np.linalg.norm(np.cross(one, other), axis=1) / 2
        return np.abs(one[:, 0] * other[:, 1] - one[:, 1] * other[:, 0]) / 2

    def finite_elements(self) -> tuple[Floats, sparse.csr_array]:
        """The lumped mass at each node and the stiffness matrix, with an entry for every edge."""
        areas, sides = self.areas, self._sides
        mass = np.bincount(self.triangles.ravel(), np.repeat(areas / 3, 3)).astype(np.float64)
        local = np.einsum("tik,tjk->tij", sides, sides) / (4 * areas[:, None, None])
        rows, columns = np.repeat(self.triangles, 3, axis=1), np.tile(self.triangles, 3)
        return mass, sparse.csr_array((local.ravel(), (rows.ravel(), columns.ravel())))

    def locate(self, points: Floats) -> tuple[Ints, Floats, Floats]:
        """Three nodes and their weights for each Cartesian point, and how far outside it lies.

        A point outside the mesh gets the weights of the nearest place on the mesh's rim.
        """
        found, weights = self._finder.find(points)
        nodes, away = self.triangles[found], np.zeros(len(points))
        if (outside := np.flatnonzero(found < 0)).size:
            tree, rim_nodes, rim_weights = self._rim
            away[outside], nearest = tree.query(points[outside])
            nodes[outside], weights[outside] = rim_nodes[nearest], rim_weights[nearest]
        return nodes, weights, away

    def edge_at(self, points: Floats) -> float:
        """The usual length of the edges around Cartesian points."""
        corners = self.points[self.locate(points[:: len(points) // 500 + 1])[0]]
        lengths = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)
        return float(np.median(lengths.max(axis=1)))

    def margin_around(self, points: Floats) -> float:
        """How near the mesh's rim comes to Cartesian points; infinite on a whole globe."""
        return float(self._rim[0].query(points[:: len(points) // 500 + 1])[0].min())

    @cached_property
    def _finder(self) -> "_Finder":
        return _Finder(self.points[self.triangles], float(self.areas.mean()))

    @cached_property
    def _rim(self) -> tuple[KDTree, Ints, Floats]:
        edges = triangulate.edges_of(self.triangles)[1]
        which, side = np.nonzero(np.bincount(edges.ravel())[edges] == 1)
        corners = self.triangles[which[:, None], (side[:, None] + np.array([1, 2, 0])) % 3]
        along = (np.arange(4) + 0.5) / 4
        weights = np.tile(np.column_stack([along, 1 - along, 0 * along]), (len(corners), 1))
        nodes = np.repeat(corners, len(along), axis=0)
        return KDTree(np.einsum("ij,ijk->ik", weights, self.points[nodes])), nodes, weights


class _Finder:
    """A grid of cells, each with the triangles that may reach into it."""

    def __init__(self, corners: Floats, mean_area: float) -> None:
        self.on_globe = corners.shape[2] == 3
        low, high = corners.min(axis=1), corners.max(axis=1)
        diagonal = np.linalg.norm(high - low, axis=1, keepdims=True)
        # The globe bulges out of a flat triangle.
        slack = 1e-6 * diagonal + self.on_globe * diagonal**2 / (4 * EARTH_RADIUS_KM)
        low, high = low - slack, high + slack
        self.origin = low.min(axis=0)
        size = high.max(axis=0) - self.origin
        self.cell = np.sqrt(mean_area) * (1.5 if self.on_globe else 0.7)
        while np.prod(size // self.cell + 1) > 32 * len(corners) + 1000:
            self.cell *= 1.2
        self.shape = (size // self.cell + 1).astype(np.int64)
        first = self._cells(low)
        spans = self._cells(high) - first + 1
        counts = spans.prod(axis=1)
        owner = np.repeat(np.arange(len(corners)), counts)
        rest = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        cells = np.zeros(len(owner), np.int64)
        for axis, length in enumerate(self.shape):
            rest, step = np.divmod(rest, spans[owner, axis])
            cells = cells * length + first[owner, axis] + step
        table = sparse.csr_array(
            (np.ones(len(owner), bool), (cells, owner)), (self.shape.prod(), len(corners))
        )
        self.start, self.members = table.indptr.astype(np.int64), table.indices.astype(np.int64)
        a, b, c = (self._rays(corners[:, corner]) for corner in range(3))
        normals = np.hstack(
            [np.cross(b - a, c - b), np.cross(b, c - b), np.cross(c, a - c), np.cross(a, b - a)]
        )
        self.inverses = normals[:, 3:] / (a * normals[:, :3]).sum(axis=1, keepdims=True)

    def _cells(self, points: Floats) -> Ints:
        return np.clip((points - self.origin) / self.cell, 0, self.shape - 1).astype(np.int64)

    def _rays(self, points: Floats) -> Floats:
        """Homogeneous coordinates, in which weights are linear on a plane and on the globe."""
        if self.on_globe:
            return np.ascontiguousarray(points)
        rays = np.ones((len(points), 3))
        rays[:, :2] = points - self.origin
        return rays

    def find(self, points: Floats) -> tuple[Ints, Floats]:
        cells = np.ravel_multi_index(tuple(self._cells(points).T), tuple(self.shape))
        found, weights = np.full(len(points), -1), np.empty((len(points), 3))
        _kernels.locate(
            self._rays(points), cells, self.start, self.members, self.inverses, found, weights
        )
        return found, weights


def _pairs(values: ArrayLike, what: str) -> Floats:
    array = numbers(values, what)
    if array.ndim != 2 or array.shape[1] != 2 or not len(array):
        raise InputError(f"{what} have shape {array.shape}, but must be (n, 2).")
    return array


def _coordinates(points: ArrayLike | pd.Index) -> tuple[Floats, bool]:
    if isinstance(points, pd.DataFrame):
        found = named_coordinates(points.index) or named_coordinates(points)
    else:
        found = named_coordinates(points) if isinstance(points, pd.Index) else None
    coordinates, lonlat = found or (points, False)
    return _pairs(coordinates, "The mesh's points"), lonlat
