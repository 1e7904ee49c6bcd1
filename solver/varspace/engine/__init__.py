"""The column-generation loop, and the order in which depths and proofs use it."""
