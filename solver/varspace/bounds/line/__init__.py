"""Bounds for one input, by a sweep along the line."""
