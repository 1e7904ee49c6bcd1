"""The bound by graph Laplacians, for every depth: docs/mathematics/laplacians.md."""
