"""The built-in activations, with the parameters at which their shapes change."""

from varspace import ACTIVATIONS, Activation

EVERY = [
    *map(Activation, ACTIVATIONS),
    *(Activation("leaky_relu", alpha=alpha) for alpha in (0, 1, 3)),
    *(Activation("elu", alpha=alpha) for alpha in (0, 0.3, 2.5)),
    *(Activation("relu_power", m=m) for m in (1, 3, 5)),
]
