"""From any combination that fits to a narrow network: reduce, merge, snap and refit."""
