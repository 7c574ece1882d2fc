"""Ready-made models, data set readers and training recipes, and the `tf-spline` command that runs them.

`cli` and the recipes import TensorFlow and NumPy lazily, so that `--help` is instant.
"""
