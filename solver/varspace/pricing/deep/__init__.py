"""Pricing at depth 3 and beyond, over a pool of atoms from the layer below."""
