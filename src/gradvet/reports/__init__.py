"""Plain data, and its text, JSON and HTML forms."""
