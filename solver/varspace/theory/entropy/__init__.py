"""Metric entropy, on a sample and on a box."""
