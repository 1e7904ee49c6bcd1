"""The programme for several outputs, a group lasso: docs/mathematics/several-outputs.md."""
