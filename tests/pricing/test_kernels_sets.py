"""The compiled geometry of W×B against the NumPy one."""

import numpy as np
import pytest

from varspace.kernels import sets
from weight_sets import every, vectors


@every
def test_projection_and_boundary_agree_with_numpy(box):
    unit = box.in_unit_coordinates()
    for xi in vectors(box):
        projected, moved = xi.copy(), xi.copy()
        sets.project(projected, box.geometry)
        assert projected == pytest.approx(unit.project(xi), abs=1e-14)
        boundary, gauge = unit.to_boundary(xi)
        assert sets.to_boundary(moved, box.geometry) == pytest.approx(gauge, rel=1e-14)
        assert np.abs(moved - boundary).max() <= 1e-14
