"""The semidefinite bound for kinked σ, at any depth and for any number of inputs."""
