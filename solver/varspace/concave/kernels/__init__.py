"""The compiled steps of the concave programmes."""
