"""Activations, their normalised family σ_s and its two limits."""
