// A bank of separable filters on a batch of images: its terms, its taps and the positions of its outputs.
//
// Every rank is treated as three axes (z, y, x). The leading ones that an image lacks have length 1 and the
// single tap 1.
#pragma once

#include <algorithm>
#include <array>

#include "cc/gaussian/taps.h"
#include "cc/runtime/precision.h"

namespace tf_spline::gaussian {

constexpr int kZ = 0, kY = 1, kX = 2;

enum class Padding { kSame, kValid, kFull };

// The filter for coarse position o is centred on fine position o * stride + offset.
struct Axis {
  int64_t fine = 1, coarse = 1, stride = 1, offset = 0;

  // As tf.nn.convolution places a kernel of this radius. `coarse` is not positive if it does not fit.
  static Axis Of(int64_t size, int64_t stride, int64_t radius, Padding padding) {
    if (padding == Padding::kValid) return {size, CeilDiv(size - 2 * radius, stride), stride, radius};
    if (padding == Padding::kFull) return {size, CeilDiv(size + 2 * radius, stride), stride, -radius};
    const int64_t coarse = CeilDiv(size, stride);
    return {size, coarse, stride,
            radius - std::max<int64_t>((coarse - 1) * stride + 2 * radius + 1 - size, 0) / 2};
  }

  TFS_INLINE int64_t Centre(int64_t o) const { return o * stride + offset; }

  // Taps further than this from the centre only ever cover padding.
  int64_t MaxUsefulRadius() const { return std::max<int64_t>({fine - 1 - offset, Centre(coarse - 1), 0}); }

  // The first coarse position whose centre is not before fine position p, or `coarse` if there is none.
  TFS_INLINE int64_t FirstFrom(int64_t p) const {
    const int64_t o = p <= offset ? 0 : CeilDiv(p - offset, stride);
    return o < coarse ? o : coarse;
  }
};

// The derivative orders of one scale's terms: by total order, then in descending lexicographic order.
struct Terms {
  int rank, order, count = 0;
  int8_t number[kTapStride][kTapStride][kTapStride] = {};  // by the orders along z, y and x

  Terms(int spatial_rank, int max_order) : rank(spatial_rank), order(max_order) {
    for (int total = 0; total <= order; ++total) {
      for (int z = rank > 2 ? total : 0; z >= 0; --z) {
        for (int y = rank > 1 ? total - z : 0; y >= 0; --y) number[z][y][total - z - y] = count++;
      }
    }
  }

  // The number of derivative orders along an axis, if the orders along the earlier axes add up to `used`.
  TFS_INLINE int Orders(int axis, int used) const { return axis < 3 - rank ? 1 : order - used + 1; }
};

template <typename T>
struct Line {
  int radius;
  std::vector<Full<T>> taps;  // see taps.h

  Full<T> Tap(int order, int64_t j) const {
    return taps[std::abs(j) * kTapStride + order] * (j < 0 && order % 2 ? -1 : 1);
  }
};

template <typename T>
struct Scale {
  std::array<Line<T>, 3> lines;
  int skipped;         // 1 if the term of order 0 is left out
  int64_t first_term;  // among the terms of all scales
};

template <typename T>
struct Bank {
  Terms terms;
  int64_t images;
  std::array<Axis, 3> axes;
  std::vector<Scale<T>> scales;  // each has at least one term

  int64_t TermsOf(const Scale<T>& scale) const { return terms.count - scale.skipped; }
  int64_t AllTerms() const { return scales.back().first_term + TermsOf(scales.back()); }
  int64_t FinePixels() const { return images * axes[kZ].fine * axes[kY].fine * axes[kX].fine; }
  int64_t CoarsePixels() const { return images * axes[kZ].coarse * axes[kY].coarse * axes[kX].coarse; }
  bool Strided() const { return axes[kZ].stride > 1 || axes[kY].stride > 1 || axes[kX].stride > 1; }

  int Radius(int axis) const {
    int radius = 0;
    for (const Scale<T>& scale : scales) radius = std::max(radius, scale.lines[axis].radius);
    return radius;
  }

  // Without strides, the adjoint of each filter is again a filter: this bank holds those.
  Bank Mirrored() const {
    Bank mirrored = *this;
    for (Axis& axis : mirrored.axes) axis = {axis.coarse, axis.fine, 1, -axis.offset};
    for (Scale<T>& scale : mirrored.scales) {
      for (Line<T>& line : scale.lines) {
        for (size_t i = 0; i < line.taps.size(); ++i) line.taps[i] *= i % kTapStride % 2 ? -1 : 1;
      }
    }
    return mirrored;
  }
};

}  // namespace tf_spline::gaussian
