"""Ready-made models, data set readers and training recipes, and the `tf-spline` command that runs them.

This file, `cli` and `commands` import no TensorFlow at load time, so that `--help` is instant.
"""
