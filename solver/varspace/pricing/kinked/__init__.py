"""Pricing for a first layer whose activation is piecewise linear."""
