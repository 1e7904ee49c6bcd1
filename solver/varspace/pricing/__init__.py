"""Atom sets, the search for their highest atoms, and column generation. None of it proves anything."""
