"""Branch and bound over cones of weights, for kinked activations at depth 2."""
