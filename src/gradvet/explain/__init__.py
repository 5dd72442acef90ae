"""Narrow a failure to an entry, a cause and an operator."""
