"""Checks the installed ops on this machine's devices, for `tf-spline check`."""
