"""Turn measurements into verdicts. Each kind of check is a module."""
