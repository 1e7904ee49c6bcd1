"""Decision rules, for a kinked σ at depth 3. Chapter 10, docs/mathematics/rules.md.

An atom is σ(u), where u is a mixture of the first layer's neurons σ(A·ξ). The rules put a convex
function Φ above ±p·σ(u), and Φ is greatest at a single neuron or its negative. Either the vertices
of a subdivided polytope or a tree of boxes bound it there.
"""

import numpy as np

from varspace.check.arguments.ranges import Terms
from varspace.check.arguments.rules import tree, vertices
from varspace.check.arguments.rules.majorant import Majorant, Rules, is_positive_in, majorant_of
from varspace.check.core.errors import require
from varspace.check.core.intervals import Array, Interval
from varspace.check.core.problem import Problem
from varspace.check.core.witness import ANY, Witness

SCOPE = "a kinked activation at depth 3"

_SIDES = {"plus": 1.0, "minus": -1.0}
_MOST_TERMS_FOR_PATTERNS = 64


def applies(problem: Problem) -> bool:
    return problem.depth == 3 and problem.sigma.is_kinked


def height(problem: Problem, terms: Terms, witness: Witness) -> float:
    """The largest Φ at a neuron or its negative, plus its allowance, on a side (Lemma 10.3)."""
    parts = [witness.part(f"{name}_") for name in _SIDES]
    majorants = [
        majorant_of(problem, terms, sign, _rules(len(terms.dual), part))
        for sign, part in zip(_SIDES.values(), parts, strict=True)
    ]
    if witness.has("normals"):
        return _at_vertices(problem, terms, majorants, witness)
    return max(
        majorant.plus_allowance(tree.greatest(problem, terms, majorant.matrix, part))
        for majorant, part in zip(majorants, parts, strict=True)
    )


def height_by_patterns(problem: Problem, terms: Terms, witness: Witness) -> float:
    """For a witness that gives the rules of one cluster as multipliers."""
    require(len(terms.dual) <= _MOST_TERMS_FOR_PATTERNS, "it has too many patterns")
    majorants = [
        majorant_of(problem, terms, sign, _one_cluster(problem, sign * terms.dual, witness, name))
        for name, sign in _SIDES.items()
    ]
    return _at_vertices(problem, terms, majorants, witness)


def _at_vertices(
    problem: Problem, terms: Terms, majorants: list[Majorant], witness: Witness
) -> float:
    neurons = vertices.neurons_at_vertices(problem, terms, witness)
    return max(
        majorant.plus_allowance(_greatest_at(neurons, majorant.matrix, witness))
        for majorant in majorants
    )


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


def _rules(term_count: int, witness: Witness) -> Rules:
    places = witness.indices("places", range(term_count), ANY, ANY)
    clusters, terms = places.shape
    gains = witness.floats("gains", clusters, ANY, terms)
    members = gains.shape[1].bit_length() - 1
    require(clusters > 0, "it has no cluster")
    require(0 <= members <= terms and gains.shape[1] == 2**members, "it lacks a pattern's rule")
    require(np.diff(np.sort(places)).all(), "it lists a term twice in one cluster")
    return Rules(places, members, gains)


def _one_cluster(problem: Problem, dual: Array, witness: Witness, name: str) -> Rules:
    """The members are the convex terms. A gain is α times the term's bend, where α is 1 or 0 for a
    member, and the witness gives it for the others. Any gains are valid, rounded or not."""
    bends = (1 - problem.sigma.left) * dual
    is_convex = np.sign(dual) * np.sign(1 - problem.sigma.left) > 0
    members = int(is_convex.sum())
    of_concave = witness.floats(name, 2**members, len(dual) - members)
    alphas = np.hstack([is_positive_in(members, members), np.clip(of_concave, 0, 1)])
    places = np.argsort(~is_convex, kind="stable")
    return Rules(places[None], members, (alphas * bends[places])[None])
