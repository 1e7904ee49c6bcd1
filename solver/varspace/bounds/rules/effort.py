"""What the steps of the search for rules cost, in nominal seconds, and which size to try next."""

from typing import NamedTuple

from varspace.bounds.rules.arrow import TopsFirst, cheaper_elimination
from varspace.bounds.rules.atoms import ASCENT_STEPS
from varspace.bounds.rules.clusters import even_size

_FLOP = 1 / 4e10  # in a large matrix product
_ENTRY = 1.2e-9  # of an array, in one pass
_CALLS_OF_A_STEP = 1.2e-3  # on each path, whatever its size
_CALLS_OF_A_CLUSTER = 6e-5
_CALLS_OF_A_PATTERN = 8e-6
_PASSES_OVER_A_LINK = 60
_PASSES_OVER_A_GAIN = 4  # times its tops
_PASSES_OVER_A_FACTOR = 6  # of nested levels
_FLOPS_OF_SUMS = 3  # times the cube of their number
_LINE = 4e-6  # to find where some planes meet, and more for each facet that may clip it
_PASSES_OVER_A_FACET = 12

_STEPS_OF_A_STAGE = 55
_STEPS_PER_MEMBER = 10  # of a cluster, beside those
# With several levels, a stage takes these steps in place of those.
_STEPS_PER_LEVEL = 25
_STEPS_PER_ROW = 0.7
_MOST_LINKS = 600_000  # on one side: they take 150 bytes each
_MOST_GAINS = 100_000  # on one side, since a saved fit holds them
# Boxes along each axis of a face, for a tree that loses about a third and about a tenth.
_ROUGH_TREE = 3.5
_FINE_TREE = 6.5


DEEP_NEIGHBOURS = 10  # of a cluster with several levels of rules


class Shape(NamedTuple):
    """Of the rules of one whole path."""

    clusters: int
    patterns: int  # at each level
    terms: int
    levels: int = 1

    @property
    def histories(self) -> int:
        return int(self.patterns**self.levels)

    @property
    def rules(self) -> int:
        return self.clusters * self.histories

    @property
    def paths(self) -> int:
        """The whole ones of a side."""
        return int(2 ** (self.levels - 1))


def neighbours(size: int) -> int:
    """For a cluster of so many members."""
    return 12 + 2 * size


def shape_of(convex: int, rows: int, size: int) -> Shape:
    size = even_size(convex, size)
    if not size:
        return Shape(1, 1, rows)
    return Shape(-(-convex // size), 2**size, size + min(neighbours(size), rows - convex))


def deep_shape(rows: int, levels: int) -> Shape:
    return Shape(rows, 2, min(1 + DEEP_NEIGHBOURS, rows), levels)


def usual_atoms(rows: int, d: int) -> int:
    """On each whole path, once the programme has settled."""
    return 2 * rows + 60 * (d - 1)


def new_atoms(rows: int, d: int) -> int:
    """On each whole path, at most, in one round."""
    return (rows + 10) * (d + 1) // 2


def fits_in_memory(shape: Shape, atoms: int) -> bool:
    rules = shape.paths * shape.rules
    return rules * atoms <= _MOST_LINKS and rules * shape.terms <= _MOST_GAINS


def of_step(shape: Shape, rows: int, atoms: int) -> float:
    """Of the interior-point method, for one whole path."""
    passes = _PASSES_OVER_A_LINK + _PASSES_OVER_A_GAIN * shape.terms
    of_links = shape.rules * (atoms + shape.terms) * passes * _ENTRY
    of_equations = _of_one_level if shape.levels == 1 else _of_nested_levels
    return of_links + of_equations(shape, rows, atoms)


def _of_one_level(shape: Shape, rows: int, atoms: int) -> float:
    clusters, patterns, terms, _ = shape
    tops = atoms + terms
    flops = clusters * cheaper_elimination(patterns, terms, tops).flops(patterns, terms, tops)
    flops += _FLOPS_OF_SUMS * (atoms + rows) ** 3
    calls = _CALLS_OF_A_STEP + clusters * (_CALLS_OF_A_CLUSTER + patterns * _CALLS_OF_A_PATTERN)
    return calls + flops * _FLOP


def _of_nested_levels(shape: Shape, rows: int, atoms: int) -> float:
    """The whole paths that continue a path share its cost. Its rules meet the sums of them all."""
    clusters, patterns, terms, levels = shape
    seconds = 0.0
    for level in range(levels, 0, -1):
        sharing = 2 ** (levels - level)
        sums = sharing * atoms + (2 * sharing - 1) * rows
        histories = patterns**level
        of_cluster = TopsFirst.flops(histories, terms, sums) * _FLOP + _CALLS_OF_A_CLUSTER
        of_cluster += _PASSES_OVER_A_FACTOR * histories * terms * sums * _ENTRY
        seconds += (_CALLS_OF_A_STEP + clusters * of_cluster) / sharing
    return seconds + _FLOPS_OF_SUMS * sums**3 * _FLOP / shape.paths


def of_stage(shapes: list[Shape], rows: int, data_rows: int, d: int) -> float:
    """From the start of the programme until it has settled."""
    of_paths = sum(of_step(shape, rows, usual_atoms(rows, d)) for shape in shapes)
    return _usual_steps(shapes, rows) * (of_paths + of_loss(data_rows))


def _usual_steps(shapes: list[Shape], rows: int) -> float:
    if (levels := shapes[0].levels) > 1:
        return _STEPS_PER_LEVEL * levels + _STEPS_PER_ROW * rows
    size = max(shape.patterns for shape in shapes).bit_length() - 1
    return _STEPS_OF_A_STAGE + _STEPS_PER_MEMBER * size


def of_loss(rows: int) -> float:
    """What a step adds for the equations in p, where tied rows count one by one."""
    return 6 * rows**3 * _FLOP


def of_value(shape: Shape, rows: int) -> float:
    """Of a majorant at one atom."""
    return 2 * shape.rules * rows * _FLOP + (shape.rules + 2 * rows) * _ENTRY


def of_ascent(shape: Shape, rows: int) -> float:
    return ASCENT_STEPS * (3 * of_value(shape, rows) + 300 * _ENTRY)


def of_box(shape: Shape, rows: int, d: int) -> float:
    of_corner = 4 * shape.rules * rows * _FLOP + (shape.rules + 2.5 * rows + 15 * d) * _ENTRY
    return 2**d * of_corner + (500 + 10 * rows) * _ENTRY


def of_tree(shapes: list[Shape], rows: int, d: int, is_rough: bool) -> float:
    boxes = 4 * (d + 1) * (_ROUGH_TREE if is_rough else _FINE_TREE) ** d
    return boxes * sum(of_box(shape, rows, d) for shape in shapes)


def of_vertices(lines: int, tangents: int) -> float:
    return lines * (_LINE + _PASSES_OVER_A_FACET * tangents * _ENTRY)
