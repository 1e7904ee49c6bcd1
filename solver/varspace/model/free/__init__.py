"""The part of a network that costs nothing."""
