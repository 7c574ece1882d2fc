// The taps of Gaussian derivatives along one axis, scaled by sigma^order, and their derivatives in sigma
// (*slopes*).
//
// They are weights for correlation, out[p] = sum_j tap(j) * in[p + j]. Only j >= 0 is kept, because even
// orders are symmetric and odd orders antisymmetric. All orders are divided by the sum of order 0's taps.
#pragma once

#include <cmath>
#include <vector>

#include "cc/runtime/device.h"

namespace tf_spline::gaussian {

constexpr int kMaxOrder = 6;
constexpr int kTapStride = kMaxOrder + 1;  // tap j of order n is at [j * kTapStride + n]
constexpr int kMaxRadius = 512;

struct TapsAndSlopes {
  std::vector<double> taps, slopes;

  explicit TapsAndSlopes(int radius) : taps((radius + 1) * kTapStride), slopes(taps.size()) {}

  void Normalise() {
    double sum = -taps[0], sum_slope = -slopes[0];
    for (size_t i = 0; i < taps.size(); i += kTapStride) sum += 2 * taps[i], sum_slope += 2 * slopes[i];
    for (size_t i = 0; i < taps.size(); ++i)
      taps[i] /= sum, slopes[i] = (slopes[i] - taps[i] * sum_slope) / sum;
  }
};

// He_n(u) exp(-u^2 / 2) at u = j / sigma, with the Hermite polynomials He.
inline TapsAndSlopes SampledTaps(double sigma, int radius) {
  TapsAndSlopes line(radius);
  for (int j = 0; j <= radius; ++j) {
    const double u = j / sigma;
    double previous = 0, current = std::exp(-u * u / 2);
    for (int n = 0; n <= kMaxOrder; ++n) {
      const double next = u * current - n * previous;
      line.taps[j * kTapStride + n] = current, line.slopes[j * kTapStride + n] = next * u / sigma;
      previous = current, current = next;
    }
  }
  line.Normalise();
  return line;
}

// Central differences of Lindeberg's exp(-t) I_j(t), t = sigma^2. They are taken in its Fourier transform,
// exp(t (cos a - 1)), because differences of nearly equal values would cancel at large scales.
inline TapsAndSlopes DiscreteTaps(double sigma, int radius) {
  TapsAndSlopes line(radius);
  // The inverse DFT is periodic. The period leaves room for the tails, so that they do not alias into the
  // taps.
  const int period = radius + int(10 * sigma) + 32;
  std::vector<double> cosine(period), sine(period);
  for (int k = 0; k < period; ++k)
    cosine[k] = std::cos(2 * M_PI * k / period), sine[k] = std::sin(2 * M_PI * k / period);
  for (int k = 0; k < period; ++k) {
    const double second = sigma * sigma * (2 * cosine[k] - 2);
    double even = std::exp(second / 2);
    for (int n = 0; n <= kMaxOrder; even *= n % 2 ? second : 1, ++n) {
      for (int j = 0; j <= radius; ++j) {
        const double tap = even * (n % 2 ? sigma * sine[k] * sine[k * j % period] : cosine[k * j % period]);
        line.taps[j * kTapStride + n] += tap, line.slopes[j * kTapStride + n] += tap * (second + n) / sigma;
      }
    }
  }
  line.Normalise();
  return line;
}

}  // namespace tf_spline::gaussian
