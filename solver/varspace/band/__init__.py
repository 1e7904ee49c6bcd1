"""The set of all minimisers: exact where a finite dictionary is, and otherwise found by search."""
