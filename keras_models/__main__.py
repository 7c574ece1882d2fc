"""Makes `python -m keras_models` the same as `tf-spline`."""

import sys

from keras_models.cli import main

sys.exit(main())
