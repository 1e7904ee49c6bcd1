"""From any combination that fits to a narrow network.

`reduce` keeps the fitted values with independent atoms. `merge`, `inner` and `remove` propose
narrower networks, and `refit` and `polish` make those meet the `active` rows again. At depth 2,
`mirrors` and `face` choose among the minimisers, and deeper `rewiring` does. `pruner` orders these
steps at next to no cost in the objective, and `narrowest` trades some of it for fewer neurons.
"""
