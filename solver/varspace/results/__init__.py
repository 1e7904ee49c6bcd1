"""A finished solve: its figures, its summary, its file and its verification."""
