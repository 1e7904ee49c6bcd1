"""Import a trained network, measure it, and compare it with the minimum."""
