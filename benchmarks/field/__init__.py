"""gradvet on other libraries' backward passes: `python -m benchmarks.field`, with requirements.txt installed."""
