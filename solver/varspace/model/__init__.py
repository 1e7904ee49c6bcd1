"""The objects of the theory: activations, weight sets, networks and losses."""
