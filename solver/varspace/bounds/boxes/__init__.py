"""Branch and bound over weights, biases and scales, for smooth activations at depth 2."""
