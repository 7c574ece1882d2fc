"""The native ops' functions in stock TensorFlow ops, for XLA, for export, and for some second derivatives.

The wrappers in `tf_spline.ops` choose these forms when `mode.is_portable()`. Each works with sizes that are
unknown until it runs, and can be differentiated any number of times. Except in pooling and searches, they
have no data-dependent shapes, which XLA cannot compile, and use only LiteRT's built-in ops.
"""
