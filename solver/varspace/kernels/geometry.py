"""The record by which kernels know a set W×B. This module does not load Numba."""

from typing import NamedTuple


class Geometry(NamedTuple):
    """W×B in unit coordinates ξ.

    The first `size` coordinates lie in the unit ball of the norm of this `order`. The last
    coordinate, if it is not among them, is a bias that lies in [low, high].
    """

    order: float  # 1, 2 or ∞
    size: int
    low: float
    high: float
    is_hollow: bool  # whether only the surface of the ball belongs to the set
