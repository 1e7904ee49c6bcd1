"""Rademacher complexity, and the generalisation bounds that follow from it."""
