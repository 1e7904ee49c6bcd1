"""Interpolation with d = 1 and kinked σ at depth 2, in near-linear time: docs/one-dimension.md."""
