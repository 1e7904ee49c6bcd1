"""Kinked activations at depth 2, whose atoms are hinges."""
