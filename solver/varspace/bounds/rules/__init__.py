"""Decision rules, for a kinked σ at depth 3. docs/mathematics/rules.md derives them."""
