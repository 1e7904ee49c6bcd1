"""Descent on all the weights of a network at once. It only proposes atoms, and proves nothing."""
