"""One module per command: its options, and the steps from reading data to saving a run."""
