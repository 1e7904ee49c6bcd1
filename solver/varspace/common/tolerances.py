"""The roots from which tolerances derive. docs/reference/architecture.md explains each one."""

import sys

EPSILON = sys.float_info.epsilon

TERM_ULPS = 64
"""The error allowed to one computed term, elementary functions included, in units of EPSILON."""

ROUNDING = TERM_ULPS * EPSILON
"""A relative difference that rounding alone explains."""

TINY = 1e-300
"""Keeps a divisor from 0, and lies far below the squares of all accepted magnitudes."""

FIT = 1e-8
"""A network fits if it violates the loss's constraint by at most this times max |y|."""

FINEST = FIT / 100
"""The best relative accuracy that any solver or ascent is asked for."""

SAME_OBJECTIVE = FIT / 10
"""Objectives this close, relatively, count as equal: a residual that fits can explain as much."""

NEGLIGIBLE_REPAIR = 10 * FIT
"""The share of the objective that repairing a pruned network's residual may cost."""

NOISE = FINEST / 1000
"""Beside numbers of order 1, a solver's output this small stands for 0."""
