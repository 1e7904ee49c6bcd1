"""Pricing: local search for atoms with a large |p·a|. Nothing here proves anything."""
