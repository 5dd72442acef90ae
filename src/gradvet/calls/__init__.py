"""The public calls: each reads its options, opens a subject, runs checks on it, and returns a report."""
