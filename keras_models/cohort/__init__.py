"""A study's people and scans: reading their table, dividing them for a test, and scoring predictions."""
