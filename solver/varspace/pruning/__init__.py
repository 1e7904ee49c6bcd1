"""From any combination that fits to a narrow network.

`reduce` keeps the fitted values with independent atoms. `merge`, `inner` and `remove` propose
narrower networks, and `refit` and `polish` make those meet the `active` rows again. `pruner` orders
these steps at no cost in the objective, and `narrowest` trades some of it for fewer neurons.
"""
