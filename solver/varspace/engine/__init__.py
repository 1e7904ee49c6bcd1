"""The driver, and the public functions that hand problems to it."""
