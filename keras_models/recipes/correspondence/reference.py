"""The reference surface of the robust recipe, divided into patches.

The network classifies each point of a scan among a few hundred patches, which costs far less than a class
for each vertex. The probabilities of neighbouring patches then place the point within its patch.
"""

import functools
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree, distance
from scipy.spatial.transform import Rotation

import tf_spline
from tf_spline.ops import search

_PATCHES = 512
_NEIGHBORS = 8
# Matches may be this many times as far apart as their points, and then farther by this share of the radius.
_MAX_STRETCH, _MAX_JUMP = 1.3, 0.3
_JUMP_PRIOR = 1e-5  # Multiplies the probability of a patch that is farther still.
_LIMBS, _BENT_LIMBS = 8, 4
# As shares of the geodesic diameter: the range of a joint's distance from a limb's tip, and its width.
_JOINT_DISTANCES, _JOINT_WIDTH = (0.1, 0.45), 0.08
_JOINT_STDDEV = 0.4  # Radians.


class Reference:
    """A mesh with a patch number for each vertex.

    Args:
        vertices, faces: the mesh, which may have seams.
        patches: by default, the geodesic Voronoi cells of evenly spread vertices.
    """

    def __init__(self, vertices: np.ndarray, faces: np.ndarray, patches: np.ndarray | None = None) -> None:
        self.vertices, self.faces = vertices, faces
        points, closed_faces, nodes = tf_spline.data.merge_vertices(vertices, faces)
        # Each position is represented by its first vertex, and the graph joins only those.
        firsts = np.unique(nodes, return_index=True)[1]
        self._first_of, self._surface = firsts[nodes], firsts[np.unique(closed_faces)]
        sources, targets = firsts[tf_spline.data.edges_from_faces(closed_faces)].T
        lengths = np.linalg.norm(points[nodes[sources]] - points[nodes[targets]], axis=1)
        self._graph = sparse.csr_array((lengths, (sources, targets)), shape=(len(vertices),) * 2)
        self._tree = KDTree(vertices[self._surface])

        self.patches = self._voronoi_cells() if patches is None else patches
        self.num_patches = int(self.patches.max()) + 1
        self._is_near = np.eye(self.num_patches, dtype=bool)
        self._is_near[self.patches[sources], self.patches[targets]] = True
        self._centres, on_surface = np.zeros((self.num_patches, 3)), self.patches[self._surface]
        np.add.at(self._centres, on_surface, vertices[self._surface])
        self._centres /= np.bincount(on_surface)[:, None]

    @classmethod
    def read(cls, file: Path) -> "Reference":
        shape = tf_spline.io.read_shape(file)
        return cls(shape.vertices, shape.faces, shape.labels)

    def write(self, file: Path) -> None:
        """Writes a PLY file, in the colours that `predict --out` gives to the matching points."""
        colors, labels = tf_spline.io.position_colors(self.vertices), {"label": self.patches.astype(np.int32)}
        tf_spline.io.write_ply(file, self.vertices, self.faces, colors=colors, vertex_properties=labels)

    def make_continuous(self, points: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Corrects parts whose matches are cut off from the others', such as a left foot on a right leg.

        The largest region that is matched without a jump is trusted. Any other point must match a patch that
        is not much farther, along the surface, from the match of its nearest trusted point than it is itself.

        Args:
            points: of a scan, scaled to a root-mean-square radius of 1.
            probabilities: `[points, patches]`.
        """
        best, apart = probabilities.argmax(axis=1), self._patch_distances
        lengths, neighbors = KDTree(points).query(points, range(2, _NEIGHBORS + 2))
        ends = np.repeat(np.arange(len(points)), _NEIGHBORS), neighbors.ravel()
        graph = sparse.csr_array((lengths.ravel(), ends), shape=(len(points),) * 2)
        is_smooth = apart[best[ends[0]], best[ends[1]]] <= _MAX_STRETCH * lengths.ravel() + _MAX_JUMP
        _, regions = csgraph.connected_components(sparse.csr_array((is_smooth, ends), graph.shape) > 0, False)
        trusted = np.flatnonzero(regions == np.bincount(regions).argmax())
        distances, _, nearest = csgraph.dijkstra(
            graph, False, trusted, return_predecessors=True, min_only=True
        )

        doubtful = np.flatnonzero((distances > 0) & (distances < np.inf))
        is_far = apart[best[nearest[doubtful]]] > _MAX_STRETCH * distances[doubtful, None] + _MAX_JUMP
        corrected = probabilities[doubtful] * np.where(is_far, _JUMP_PRIOR, 1)
        probabilities = probabilities.copy()
        probabilities[doubtful] = corrected / corrected.sum(axis=1, keepdims=True)
        return probabilities

    def decode(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns for each row a vertex, and the probability of its patch and the adjacent ones.

        Only these patches are averaged, since the mean of a left and a right hand is neither.
        """
        near = probabilities * self._is_near[probabilities.argmax(axis=1)]
        totals = near.sum(axis=1, dtype=np.float64)
        nearest = self._tree.query(near @ self._centres / totals[:, None])[1]
        return self._surface[nearest], np.minimum(totals, 1)

    def limbs(self) -> "Limbs":
        """Finds the tips of limbs: each is the vertex that is geodesically farthest from the earlier ones."""
        tips = [self._distances(self._surface[0])]
        for number in range(_LIMBS):
            nearest = np.min(tips[number > 0 :], axis=0)
            tips.append(self._distances(np.where(np.isfinite(nearest), nearest, -1).argmax()))
        distances = np.array(tips[1:])
        return Limbs(distances / distances[np.isfinite(distances)].max())

    @functools.cached_property
    def _patch_distances(self) -> np.ndarray:
        """Along the surface, in units of its root-mean-square radius. Components may lie anywhere."""
        steps = distance.cdist(self._centres, self._centres) / np.sqrt(self._centres.var(axis=0).sum() or 1)
        paths = csgraph.dijkstra(steps * self._is_near)
        return np.where(np.isfinite(paths), paths, 0)

    def _distances(self, vertex: int | np.integer) -> np.ndarray:
        return csgraph.dijkstra(self._graph, indices=self._first_of[vertex])[self._first_of]

    def _voronoi_cells(self) -> np.ndarray:
        counts = np.array([[len(self._surface)], [min(_PATCHES, len(self._surface))]])
        seeds = self._surface[search.farthest_points(self.vertices[self._surface], *counts)[0]]
        nearest = csgraph.dijkstra(self._graph, indices=seeds, min_only=True, return_predecessors=True)[2]
        # No path leads to an unused vertex, or to a small component without a seed.
        unreached = nearest < 0
        nearest[unreached] = seeds[KDTree(self.vertices[seeds]).query(self.vertices[unreached])[1]]
        return np.searchsorted(np.sort(seeds), nearest[self._first_of])


class Limbs:
    """Makes new poses by bending limbs, so that a network cannot tell left from right by the pose alone.

    Args:
        distances: `[limbs, vertices]`, from each limb's tip, as shares of the geodesic diameter.
    """

    def __init__(self, distances: np.ndarray) -> None:
        self._distances = distances

    def bend(self, positions: np.ndarray, vertices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Rotates some limbs about random joints. `vertices` holds each position's reference vertex."""
        for limb in rng.choice(len(self._distances), _BENT_LIMBS, replace=False):
            beyond_joint = rng.uniform(*_JOINT_DISTANCES) - self._distances[limb, vertices]
            shares = np.clip(beyond_joint / _JOINT_WIDTH, 0, 1)
            if (in_joint := shares * (1 - shares)).any():
                pivot = np.average(positions, axis=0, weights=in_joint)
                rotation = rng.normal(0, _JOINT_STDDEV / np.sqrt(3), 3)
                positions = pivot + Rotation.from_rotvec(shares[:, None] * rotation).apply(positions - pivot)
        return positions
