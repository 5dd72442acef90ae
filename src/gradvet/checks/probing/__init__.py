"""Probes that bound an input's error, or raise a suspicion."""
