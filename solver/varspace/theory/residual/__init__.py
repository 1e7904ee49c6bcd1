"""A generalisation bound for residual networks."""
