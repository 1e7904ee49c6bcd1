"""The compiled steps of Newton ascent."""
