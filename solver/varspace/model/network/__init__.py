"""Networks and their hidden layers, and how to evaluate them without losing digits."""
