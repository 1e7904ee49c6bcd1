"""What the steps of the search for rules cost, in nominal seconds, and which size to try next."""

from typing import NamedTuple

from varspace.bounds.rules.arrow import cheaper_elimination
from varspace.bounds.rules.atoms import ASCENT_STEPS
from varspace.bounds.rules.clusters import even_size

_FLOP = 1 / 4e10  # in a large matrix product
_ENTRY = 1.2e-9  # of an array, in one pass
_CALLS_OF_A_STEP = 1.2e-3  # on each side, whatever its size
_CALLS_OF_A_CLUSTER = 6e-5
_CALLS_OF_A_PATTERN = 8e-6
_PASSES_OVER_A_LINK = 60
_PASSES_OVER_A_GAIN = 4  # times its tops
_LINE = 4e-6  # to find where some planes meet, and more for each facet that may clip it
_PASSES_OVER_A_FACET = 12

_STEPS_OF_A_STAGE = 55
_STEPS_PER_MEMBER = 10  # of a cluster, beside those
_MOST_LINKS = 600_000  # on one side: they take 150 bytes each
_MOST_GAINS = 100_000  # on one side, since a saved fit holds them
# Boxes along each axis of a face, for a tree that loses about a third and about a tenth.
_ROUGH_TREE = 3.5
_FINE_TREE = 6.5


class Shape(NamedTuple):
    """Of one side's rules."""

    clusters: int
    patterns: int
    terms: int


def neighbours(size: int) -> int:
    """For a cluster of so many members."""
    return 12 + 2 * size


def shape_of(convex: int, rows: int, size: int) -> Shape:
    size = even_size(convex, size)
    if not size:
        return Shape(1, 1, rows)
    return Shape(-(-convex // size), 2**size, size + min(neighbours(size), rows - convex))


def usual_atoms(rows: int, d: int) -> int:
    """On each side, once the programme has settled."""
    return 2 * rows + 60 * (d - 1)


def new_atoms(rows: int, d: int) -> int:
    """On each side, at most, in one round."""
    return (rows + 10) * (d + 1) // 2


def fits_in_memory(shape: Shape, atoms: int) -> bool:
    rules = shape.clusters * shape.patterns
    return rules * atoms <= _MOST_LINKS and rules * shape.terms <= _MOST_GAINS


def of_step(shape: Shape, rows: int, atoms: int) -> float:
    """Of the interior-point method, for one side."""
    clusters, patterns, terms = shape
    tops = atoms + terms
    flops = clusters * cheaper_elimination(patterns, terms, tops).flops(patterns, terms, tops)
    flops += 3 * (atoms + rows) ** 3
    entries = clusters * patterns * tops * (_PASSES_OVER_A_LINK + _PASSES_OVER_A_GAIN * terms)
    calls = _CALLS_OF_A_STEP + clusters * (_CALLS_OF_A_CLUSTER + patterns * _CALLS_OF_A_PATTERN)
    return calls + flops * _FLOP + entries * _ENTRY


def of_stage(shapes: list[Shape], rows: int, data_rows: int, d: int) -> float:
    """From the start of the programme until it has settled."""
    of_sides = sum(of_step(shape, rows, usual_atoms(rows, d)) for shape in shapes)
    size = max(shape.patterns for shape in shapes).bit_length() - 1
    return (_STEPS_OF_A_STAGE + _STEPS_PER_MEMBER * size) * (of_sides + of_loss(data_rows))


def of_loss(rows: int) -> float:
    """What a step adds for the equations in p, where tied rows count one by one."""
    return 6 * rows**3 * _FLOP


def of_value(shape: Shape, rows: int) -> float:
    """Of a majorant at one atom."""
    rules = shape.clusters * shape.patterns
    return 2 * rules * rows * _FLOP + (rules + 2 * rows) * _ENTRY


def of_ascent(shape: Shape, rows: int) -> float:
    return ASCENT_STEPS * (3 * of_value(shape, rows) + 300 * _ENTRY)


def of_box(shape: Shape, rows: int, d: int) -> float:
    rules = shape.clusters * shape.patterns
    of_corner = 4 * rules * rows * _FLOP + (rules + 2.5 * rows + 15 * d) * _ENTRY
    return 2**d * of_corner + (500 + 10 * rows) * _ENTRY


def of_tree(shapes: list[Shape], rows: int, d: int, is_rough: bool) -> float:
    boxes = 4 * (d + 1) * (_ROUGH_TREE if is_rough else _FINE_TREE) ** d
    return boxes * sum(of_box(shape, rows, d) for shape in shapes)


def of_vertices(lines: int, tangents: int) -> float:
    return lines * (_LINE + _PASSES_OVER_A_FACET * tangents * _ENTRY)
