"""What every part uses: errors, argument checks, limits, tolerances and the clock."""
