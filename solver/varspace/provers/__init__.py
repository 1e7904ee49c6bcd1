"""Proven bounds H ≥ h_L(p) = sup |p·a| over all atoms. docs/proofs.md gives the arguments."""
