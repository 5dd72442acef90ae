"""Sweeps, audits, the command line and the pytest plugin."""
