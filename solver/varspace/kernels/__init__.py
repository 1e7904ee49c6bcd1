"""Compiled loops: arrays in, arrays out.

Importing a kernel loads Numba, so callers import it inside the function that needs it. Compiled
code sees neither the clock nor Ctrl-C, so callers hand over their work in slices.
"""
