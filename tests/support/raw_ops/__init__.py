"""Random calls of the raw ops, good and bad, and what each should return. See test_raw_ops.py."""
