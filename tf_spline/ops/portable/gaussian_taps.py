"""The taps of cc/gaussian/taps.h, as float64 tensors `[order + 1, 2 * radius + 1]` that depend on `sigma`."""

import numpy as np
import tensorflow as tf


def sampled_taps(sigma: tf.Tensor, radius: int, order: int) -> tf.Tensor:
    """`He_n(u) exp(-u^2 / 2)` at `u = j / sigma`, with the Hermite polynomials `He`."""
    u = np.arange(-radius, radius + 1.0) / sigma
    lines = [tf.exp(u * u / -2)]
    for n in range(order):
        lines.append(u * lines[n] - n * lines[n - 1])
    return tf.stack(lines) / tf.reduce_sum(lines[0])


def discrete_taps(sigma: tf.Tensor, radius: int, order: int, bound: float) -> tf.Tensor:
    """Central differences of Lindeberg's discrete Gaussian, from their spectra, for `sigma <= bound`."""
    period = radius + int(10 * bound) + 32  # long enough to avoid wrap-around aliasing
    angles, orders = np.arange(period) * 2 * np.pi / period, np.arange(order + 1.0)[:, None]
    second_difference = 2 * np.cos(angles) - 2
    differences = second_difference ** (orders // 2) * np.sin(angles) ** (orders % 2)
    spectra = tf.exp(sigma * sigma * second_difference / 2) * sigma**orders * differences
    # An inverse Hartley transform: the even orders' spectra contribute cosines, and the odd ones' sines.
    phases = np.outer(angles, np.arange(-radius, radius + 1))
    lines = spectra @ (np.cos(phases) + np.sin(phases))
    return lines / tf.reduce_sum(lines[0])
