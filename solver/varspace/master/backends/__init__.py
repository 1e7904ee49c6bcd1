"""The solvers of the conic form, and the choice among them."""
