"""The ℓ¹ programme on a finite dictionary, and one adapter per solver."""
