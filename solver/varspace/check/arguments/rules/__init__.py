"""Decision rules, for a kinked σ at depths 3 to 6. Chapter 10, docs/mathematics/rules.md.

An atom is σ(u), where u is a mixture of the neurons of the layer below. The rules put a convex
function Φ above ±p·σ(u), and Φ is greatest at a single neuron or its negative. Further rules put a
convex function above each Φ(±σ(u)), and so on down to the first layer's neurons σ(A·ξ). Either the
vertices of a subdivided polytope or a tree of boxes bound the last functions there.
"""

from collections.abc import Iterator

import numpy as np

from varspace.check.arguments.ranges import Terms
from varspace.check.arguments.rules import tree, vertices
from varspace.check.arguments.rules.majorant import (
    MOST_ENTRIES,
    Clusters,
    Flat,
    Majorant,
    flattened,
    is_positive_in,
    of_dual,
    through_layer,
)
from varspace.check.core.errors import require
from varspace.check.core.intervals import Array, Interval
from varspace.check.core.problem import Problem
from varspace.check.core.witness import ANY, Witness

SCOPE = "a kinked activation at depths 3 to 6"
SCOPE_OF_PATTERNS = "a kinked activation at depth 3"

_SIGNS = {"plus": 1.0, "minus": -1.0}


def applies(problem: Problem) -> bool:
    return 3 <= problem.depth <= 6 and problem.sigma.is_kinked


def patterns_apply(problem: Problem) -> bool:
    return problem.depth == 3 and problem.sigma.is_kinked


def height(problem: Problem, terms: Terms, witness: Witness) -> float:
    """The largest Φ at a neuron or its negative, plus its allowance, on a path (Lemma 10.3)."""
    ends: list[tuple[Flat, Witness]] = []
    for name, sign in _SIGNS.items():
        part = witness.part(f"{name}_")
        start = of_dual(terms.dual, _clusters(len(terms.dual), part))
        ends += _whole_paths(problem, terms, start, sign, problem.depth - 2, part)
    if witness.has("normals"):
        return _at_vertices(problem, terms, [flat for flat, _ in ends], witness)
    return max(
        flat.plus_allowance(tree.greatest(problem, terms, flat.matrix, part)) for flat, part in ends
    )


def _whole_paths(
    problem: Problem, terms: Terms, outer: Majorant, sign: float, layer: int, witness: Witness
) -> Iterator[tuple[Flat, Witness]]:
    """The last majorant of each path that goes on from `outer` with this sign, and its part of the
    witness. The next majorant's argument is a mixture of neurons of this hidden layer."""
    count, histories, width = outer.rules.shape
    gains = witness.floats("gains", count, histories * 2**outer.clusters.members, width)
    ranges = problem.ranges_by_layer[layer].high[terms.inputs]
    majorant = through_layer(outer, sign, problem.sigma.left, gains, ranges)
    if layer == 1:
        yield flattened(majorant, ranges), witness
        return
    for name, next_sign in _SIGNS.items():
        part = witness.part(f"{name}_")
        yield from _whole_paths(problem, terms, majorant, next_sign, layer - 1, part)


def height_by_patterns(problem: Problem, terms: Terms, witness: Witness) -> float:
    """For a witness that gives the rules of one cluster as multipliers."""
    ranges = problem.ranges_by_layer[1].high[terms.inputs]
    ends = []
    for name, sign in _SIGNS.items():
        clusters, gains = _one_cluster(problem, sign * terms.dual, witness, name)
        start = of_dual(terms.dual, clusters)
        majorant = through_layer(start, sign, problem.sigma.left, gains, ranges)
        ends.append(flattened(majorant, ranges))
    return _at_vertices(problem, terms, ends, witness)


def _at_vertices(problem: Problem, terms: Terms, ends: list[Flat], witness: Witness) -> float:
    neurons = vertices.neurons_at_vertices(problem, terms, witness)
    return max(flat.plus_allowance(_greatest_at(neurons, flat.matrix, witness)) for flat in ends)


def _greatest_at(neurons: Interval, matrix: Array, witness: Witness) -> float:
    """At least Σ_C max_A matrix_CA·u, for each of these columns u and for its negative."""
    count = neurons.middle.shape[1]
    total = Interval(np.zeros((2, count)))
    for rules in matrix:
        tops = np.full((2, count), -np.inf)
        for batch in witness.batches(len(rules), count // 32):
            values = rules[batch] @ neurons
            tops = np.maximum(tops, [values.max().high, (-values).max().high])
        total = total + tops
    return float(total.high.max(initial=0.0))


def _clusters(term_count: int, witness: Witness) -> Clusters:
    """The number of rules at the first level tells how many members they have."""
    places = witness.indices("places", range(term_count), ANY, ANY)
    clusters, terms = places.shape
    gains = witness.floats("gains", clusters, ANY, terms)
    members = gains.shape[1].bit_length() - 1
    require(clusters > 0, "it has no cluster")
    require(0 <= members <= terms and gains.shape[1] == 2**members, "it lacks a pattern's rule")
    require(np.diff(np.sort(places)).all(), "it lists a term twice in one cluster")
    return Clusters(places, members)


def _one_cluster(
    problem: Problem, dual: Array, witness: Witness, name: str
) -> tuple[Clusters, Array]:
    """The members are the convex terms. A gain is α times the term's bend, where α is 1 or 0 for a
    member, and the witness gives it for the others. Any gains are valid, rounded or not."""
    bends = (1 - problem.sigma.left) * dual
    is_convex = np.sign(dual) * np.sign(1 - problem.sigma.left) > 0
    members = int(is_convex.sum())
    require(2**members * len(dual) <= MOST_ENTRIES, "it has too many patterns")
    of_concave = witness.floats(name, 2**members, len(dual) - members)
    alphas = np.hstack([is_positive_in(members, members), np.clip(of_concave, 0, 1)])
    places = np.argsort(~is_convex, kind="stable")
    return Clusters(places[None], members), (alphas * bends[places])[None]
