"""Proven lower bounds on the minimum.

Each rests on a dual p and a height H ≥ h_L(p) = sup |p·a| over all atoms. `catalogue` lists the
methods, and `schedule` gives them their turns.
"""
