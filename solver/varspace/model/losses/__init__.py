"""What it means to fit the data.

A `Loss` is what users give. Applied to the targets, it yields a `Misfit`, which is all that the
solver sees.
"""

from varspace.model.losses.base import Loss, Penalised
from varspace.model.losses.catalogue import (
    LOSSES,
    Absolute,
    Hinge,
    Interpolation,
    Logistic,
    Margin,
    Softmax,
    Squared,
    Within,
    as_argument,
    as_loss,
    from_json,
    to_json,
)

__all__ = [
    "LOSSES",
    "Absolute",
    "Hinge",
    "Interpolation",
    "Logistic",
    "Loss",
    "Margin",
    "Penalised",
    "Softmax",
    "Squared",
    "Within",
    "as_argument",
    "as_loss",
    "from_json",
    "to_json",
]
