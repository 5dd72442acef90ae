"""The same function in float64."""
