"""What a summary says of a status."""

from dataclasses import replace

import varspace
from cases import wave


def test_a_closed_gap_that_proves_nothing_is_explained():
    closed = replace(varspace.solve(*wave(6)), status="converged")
    assert closed.gap <= closed.tol
    assert "repairing that may cost more" in closed.summary()
    assert "may be lower" not in closed.summary()
    assert "narrow the gap" not in closed.summary()

    wide = replace(closed, lower_bound=closed.lower_bound / 2)
    assert "repairing" not in wide.summary()
    assert "may be lower" in wide.summary()
