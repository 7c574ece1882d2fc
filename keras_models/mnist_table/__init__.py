"""The paper's MNIST table beside ours: which runs it needs, how they are launched, and the report."""
