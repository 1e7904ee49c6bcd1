"""Atom sets, the search for their highest atoms, and column generation. It proves nothing."""
