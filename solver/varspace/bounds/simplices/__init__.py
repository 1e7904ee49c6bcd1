"""Branch and bound over simplices, for several outputs and a kinked σ at depth 2."""
