"""What SCS takes on a relaxation, in seconds estimated from its size, and the counts to run."""

import math
from dataclasses import dataclass

from varspace.bounds.semidefinite.layers import flat_sides
from varspace.bounds.semidefinite.moments import MOST_TILTED_INPUTS
from varspace.bounds.semidefinite.with_scs import STAGES, Schedule
from varspace.model.problem import Problem

# Measured seconds, for both signs together.
_PER_CONE_ENTRY = 2.0e-7  # an iteration's eigenvalues
_PER_CONE_PRODUCT = 6e-10  # their cubic part, which shows with hundreds of inputs
_PER_RULE = 1.3e-7  # an iteration's work for a sparse inequality
_PER_DENSE_ENTRY = 4e-9  # an iteration's solve with the dense corner of the factor
_PER_DENSE_PRODUCT = 2e-10  # making that corner
_PER_FILL = 1.2e-8  # an iteration's solve with what later layers add to the factor
_TO_FILL = 2.5e-6  # making that part
_SETUP_IN_ITERATIONS = 20  # ordering and factorising the rest

_SLICE = 0.3  # seconds between looks at the clock
_LONGEST_SETUP = 3.0  # it sees neither the clock nor Ctrl-C; this also keeps memory under 1 GB
_ITERATIONS_PER_ROW = 60  # a longer pass gains about 1%


@dataclass(frozen=True)
class Effort:
    rows: int
    iteration: float
    setup: float

    @staticmethod
    def of(problem: Problem, rows: int) -> "Effort":
        # Every layer but the last has a matrix for each sign.
        width = problem.d + 1
        later = max(2 * problem.depth - 5, 0)
        firsts = 2 if later else 1
        bends = flat_sides(problem.parameters)[1]
        kinks = rows + int(bends.any(axis=0).sum())
        cones = firsts * (1 + width + kinks) ** 2 + later * ((1 + 2 * rows) ** 2 + rows**2)
        rules = firsts * (2 * kinks + len(bends)) ** 2 * (1 + width / 8)
        rules += later * rows**2 * (4 + width)
        # Either the moments of r with ξ or the products that tie them, and the moments of ξ.
        dense = min(kinks * width, (kinks + len(bends)) ** 2)
        dense += width**2 // 2 if problem.d <= MOST_TILTED_INPUTS else 0
        dense *= firsts
        others = _PER_CONE_ENTRY * cones + _PER_RULE * rules
        others += _PER_CONE_PRODUCT * (1 + width + kinks) ** 3
        fill = later**1.5 * rows**3
        setup = _PER_DENSE_PRODUCT * dense**3 + _SETUP_IN_ITERATIONS * others + _TO_FILL * fill
        return Effort(rows, others + _PER_DENSE_ENTRY * dense**2 + _PER_FILL * fill, setup)

    @property
    def is_feasible(self) -> bool:
        return self.setup <= _LONGEST_SETUP

    def iterations(self, seconds: float) -> int:
        """The length of one pass that is worth its time, and takes no more than these seconds."""
        affordable = max(seconds - len(STAGES) * self.setup, 0.0) / self.iteration
        return int(min(affordable, _ITERATIONS_PER_ROW * self.rows)) if self.is_feasible else 0

    def schedule(self, first: int, passes: int = 1) -> Schedule:
        """Each pass is twice as long as the one before."""
        lengths = [first * 2**number for number in range(passes)]
        return Schedule(lengths, math.ceil(_SLICE / self.iteration), self.setup)
