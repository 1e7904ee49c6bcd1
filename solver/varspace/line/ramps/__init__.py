"""ReLU and leaky ReLU at depth 3 and beyond, whose atoms are ramps."""
