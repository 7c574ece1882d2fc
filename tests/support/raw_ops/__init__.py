"""A fuzzer for the raw ops: random calls, valid and invalid, and NumPy references. See test_raw_ops.py."""
