"""The set of all minimisers, where a finite dictionary is exact."""
