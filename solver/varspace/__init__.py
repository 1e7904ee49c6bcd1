"""Neural networks of least deep variation norm, with proven lower bounds."""

from varspace.errors import InfeasibleError, InputError, Interrupted
from varspace.model.activation import ACTIVATIONS, Activation
from varspace.model.losses import Margin, Squared, Within
from varspace.model.network import Network
from varspace.model.weights import Ball

__all__ = [
    "ACTIVATIONS",
    "Activation",
    "Ball",
    "InfeasibleError",
    "InputError",
    "Interrupted",
    "Margin",
    "Network",
    "Squared",
    "Within",
]
