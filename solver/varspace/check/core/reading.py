"""From the inputs in the file to those of the problem. Chapter 1, docs/mathematics/problem.md.

A fit's *reading* may make inputs equal that differ by rounding alone, and it may leave inputs out
of the free part. Either changes the minimum, so whoever quotes the enclosure must quote the reading
too. The checker does not judge whether a reading was wise, only that its words are true.
"""

from typing import NamedTuple

import numpy as np

from varspace.check.core.activations import Activation
from varspace.check.core.entries import Entry
from varspace.check.core.errors import BadFit
from varspace.check.core.intervals import Array

_FARTHEST_TIE = 2.0**-46  # times the largest size in its column: the most that an input may move
_CONSTANT_SPAN = 2.0**-49  # times that size: under `rescale`, a narrower column is only shifted


class Tie(NamedTuple):
    row: int
    column: int
    value: float  # which replaces that entry of X


class Reading(NamedTuple):
    ties: tuple[Tie, ...] = ()
    dependent_inputs: tuple[int, ...] = ()  # columns that the free part does not use


def read_reading(stored: Entry, rows: int, d: int, outputs: tuple[int, ...]) -> Reading:
    entries = stored.section("ties", "dependent_inputs", "y_shift")
    entries["y_shift"].row(outputs)  # it is not used: the free constant carries any shift of y
    ties = []
    for tie in entries["ties"].items():
        row, column, value = tie.items(3)
        ties.append(Tie(row.integer(0, rows - 1), column.integer(0, d - 1), value.number()))
    if len({(tie.row, tie.column) for tie in ties}) < len(ties):
        raise BadFit("its reading moves an input twice")
    dependent = {column.integer(0, d - 1) for column in entries["dependent_inputs"].items()}
    return Reading(tuple(ties), tuple(sorted(dependent)))


def without_idle_ties(X: Array, reading: Reading, is_kept: Array) -> Reading:
    """A tie in a dropped row, or onto the value that is there, moves no input of the problem."""
    ties = [tie for tie in reading.ties if is_kept[tie.row] and tie.value != X[tie.row, tie.column]]
    return reading._replace(ties=tuple(ties))


def with_ties(X: Array, reading: Reading, is_kept: Array) -> Array:
    """The kept rows of X, with each tie's value in its place.

    A tie must move its entry by no more than rounding, and onto another entry of its column. Rows
    of weight 0 are no part of the problem, so they count for neither test.
    """
    literal = X[is_kept]
    if not reading.ties:
        return literal
    moved = X.copy()
    for tie in reading.ties:
        moved[tie.row, tie.column] = tie.value
    moved = moved[is_kept]
    if not (abs(moved - literal) <= _FARTHEST_TIE * abs(literal).max(axis=0)).all():
        raise BadFit("its reading moves an input by more than rounding")
    for before, after in zip(literal.T, moved.T, strict=True):
        if not np.isin(after, before[before == after]).all():
            raise BadFit("its reading moves an input to a value that ties with no other")
    return moved


def rescaled(X: Array) -> Array:
    """Each column mapped onto [−1, 1], in doubles. The problem is the one on the rounded result."""
    lowest = X.min(axis=0)
    highest = X.max(axis=0)
    is_constant = highest - lowest <= _CONSTANT_SPAN * abs(X).max(axis=0)
    half_spans = np.where(is_constant, 1.0, (highest - lowest) / 2)
    result = (X - (lowest + highest) / 2) / half_spans
    if not (np.isfinite(half_spans).all() and np.isfinite(result).all()):
        raise BadFit("its inputs cannot be rescaled in doubles")
    return result


def ignores_shifts(sigma: Activation, depth: int, free_degree: int) -> bool:
    """Whether, with covering biases, the minimum is the same wherever the origin lies (Lemma 1.4).

    Take depth 2, and a kinked σ or ReLU^m. A neuron whose kink lies among the data is an atom from
    any origin. Any other is such a neuron plus a polynomial of degree m − 1, which must be free.
    """
    return depth == 2 and not sigma.is_smooth and free_degree >= sigma.power - 1


def in_words(reading: Reading, sigma: Activation, is_shifted: bool) -> str:
    """A phrase that follows "With", or nothing if the data were read as they stand."""
    phrases = []
    moved_rows = len({tie.row for tie in reading.ties})
    if moved_rows:
        rows = "1 row" if moved_rows == 1 else f"{moved_rows:,} rows"
        phrases.append(f"the inputs of {rows} moved by rounding error, to tie with others")
    if reading.dependent_inputs:
        inputs = "input" if len(reading.dependent_inputs) == 1 else "inputs"
        numbers = ", ".join(str(column + 1) for column in reading.dependent_inputs)
        phrases.append(f"{inputs} {numbers} left out of the free part")
    if reading.dependent_inputs and is_shifted and sigma.power > 1:
        # Lemma 1.4 needs polynomials in all inputs, so here the shift may change the minimum.
        phrases.append("the inputs measured from the network's input_shift")
    return " and ".join(phrases)
