"""The exact routes for one input, which need no pricing."""
