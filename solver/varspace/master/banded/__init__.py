"""Programmes on a line, whose equations link only neighbouring points.

They take near-linear time under every loss. docs/mathematics/one-input.md describes them.
"""
