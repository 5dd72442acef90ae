"""The rulings at kinks and ties."""
