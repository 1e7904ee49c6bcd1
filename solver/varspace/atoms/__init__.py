"""Atom sets: the atoms of one class of networks, and how to find those with a large |p·a|.

Nothing here proves anything. A new atom set is a file here and an entry in `choice.py`.
"""
