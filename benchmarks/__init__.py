"""Times the ops beside the fastest forms in stock TensorFlow. Run `python -m benchmarks.compare --help`."""
