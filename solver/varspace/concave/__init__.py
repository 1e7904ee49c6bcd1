"""Concave programmes with dual bounds. Pricing takes their maximisers, and proofs their bounds."""
