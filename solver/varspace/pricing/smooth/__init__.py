"""Pricing for a first layer whose activation allows Newton steps."""
