"""The classic check, entry by entry."""
