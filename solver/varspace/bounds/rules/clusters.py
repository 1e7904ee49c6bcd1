"""Which rows share a rule: clusters of nearby convex terms, each with its nearest concave ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.model.arrangement import subset_masks


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each row of `places` lists a cluster's terms: `size` members, and then its neighbours.

    A pattern is a set of members, and its number has the binary digit 1 for each that it holds.
    """

    places: Indices
    size: int

    @property
    def shape(self) -> tuple[int, int, int]:
        """How many clusters there are, and how many patterns and terms each has."""
        return len(self.places), 2**self.size, self.places.shape[1]

    @cached_property
    def is_positive(self) -> Mask:
        """For each pattern and term, whether the pattern says that u > 0 there."""
        is_positive = np.zeros(self.shape[1:], bool)
        is_positive[:, : self.size] = subset_masks(np.arange(2**self.size), self.size)
        return is_positive

    @cached_property
    def may_be_positive(self) -> Mask:
        """A pattern says nothing of the neighbours."""
        return self.is_positive | (np.arange(self.places.shape[1]) >= self.size)


def clusters_of(points: Array, is_convex: Mask, size: int, neighbours: int) -> Clusters:
    """As few as hold every convex term with at most `size` members each."""
    convex = np.flatnonzero(is_convex)
    concave = np.flatnonzero(~is_convex)
    if not len(convex):
        return Clusters(concave[None], 0)
    size = even_size(len(convex), size)
    members = convex[_groups(points[convex], size)]
    distances = _distances(points[members], points[concave]).min(axis=1)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :neighbours]
    return Clusters(np.hstack([members, concave[nearest]]), size)


def cluster_for_each(points: Array, is_convex: Mask, neighbours: int) -> Clusters:
    """For several levels, since a change of sign makes the concave terms convex. Terms of the
    member's own kind are neighbours only where there are too few others."""
    is_alike = is_convex[:, None] == is_convex
    is_other = ~np.eye(len(points), dtype=bool)
    order = np.lexsort((_distances(points, points), is_alike, is_other))
    return Clusters(order[:, : 1 + neighbours], 1)


def even_size(count: int, size: int) -> int:
    """The least size that needs no more clusters for so many members."""
    clusters = -(-count // size)
    return -(-count // clusters) if count else 0


def _groups(points: Array, size: int) -> Indices:
    """From the outside in, so that no stragglers are left. The last is filled from the others."""
    is_left = np.ones(len(points), bool)
    groups = []
    while is_left.any():
        from_centre = _distances(points[is_left].mean(axis=0), points)
        outermost = np.where(is_left, from_centre, -1.0).argmax()
        group = np.lexsort((_distances(points[outermost], points), ~is_left))[:size]
        is_left[group] = False
        groups.append(group)
    return np.array(groups)


def _distances(these: Array, those: Array) -> Array:
    """From each of these points to each of those, which count along a new last axis."""
    return np.linalg.norm(these[..., None, :] - those, axis=-1)
