"""Slow, separate methods against which the tests check the solver."""
