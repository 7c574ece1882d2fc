// The grid of control points, and the B-spline formulas on it.
//
// Along a dimension with k control points and degree m, v = u * (k - m) if it is open and u * k if closed.
// Tap j in 0..m has index (floor(v) + j) mod k and the uniform B-spline's value at v - floor(v). Dimensions
// combine as a tensor product, dimension 0 fastest, in both the taps and the weight indices.
#pragma once

#include <cmath>
#include <vector>

#include "cc/runtime/device.h"

namespace tf_spline::spline {

constexpr int kMaxDimensions = 8;
constexpr int kMaxDegree = 3;
constexpr int kMaxWeights = 1 << 24;
constexpr double kPseudoSlack = 1e-4;  // an open dimension is clamped from this far outside [0, 1]

struct Grid {
  int dimensions = 0, degree = 0;
  int taps = 1, weights = 1;  // S and K
  int size[kMaxDimensions] = {};
  bool open[kMaxDimensions] = {};

  Grid() = default;
  Grid(const std::vector<int64_t>& kernel_size, const std::vector<bool>& is_open, int64_t spline_degree) {
    Require(spline_degree >= 1 && spline_degree <= kMaxDegree, "degree must be 1, 2 or 3, got ",
            spline_degree);
    Require(!kernel_size.empty() && kernel_size.size() <= kMaxDimensions, "a kernel must have 1 to ",
            kMaxDimensions, " dimensions, got ", kernel_size.size());
    Require(is_open.size() == kernel_size.size(), "kernel_size has ", kernel_size.size(),
            " dimensions but is_open_spline has ", is_open.size());
    dimensions = kernel_size.size(), degree = spline_degree;
    for (int d = 0; d < dimensions; ++d) {
      const int minimum = is_open[d] ? degree + 1 : 1;
      Require(kernel_size[d] >= minimum, "kernel_size must be at least ", minimum, " for ",
              is_open[d] ? "an open" : "a closed", " spline of degree ", degree, ", got ", kernel_size[d]);
      Require(kernel_size[d] <= kMaxWeights / weights,
              "kernel_size is too large: its product may be at most ", kMaxWeights);
      size[d] = kernel_size[d], open[d] = is_open[d];
      taps *= degree + 1, weights *= size[d];
    }
  }

  // A grid of degree 0: each cell has one tap, with a weight of its own.
  static Grid OfSingleTaps(int count) {
    Grid grid;
    grid.dimensions = 1, grid.weights = grid.size[0] = count;
    return grid;
  }

  bool operator==(const Grid& other) const {
    for (int d = 0; d < kMaxDimensions; ++d) {
      if (size[d] != other.size[d] || open[d] != other.open[d]) return false;
    }
    return degree == other.degree;
  }

  TFS_INLINE int Cells(int d) const { return open[d] ? size[d] - degree : size[d]; }

  // False for a NaN.
  template <typename T>
  TFS_INLINE bool IsValid(int d, T u) const {
    return open[d] ? u >= T(-kPseudoSlack) && u <= T(1 + kPseudoSlack) : u - u == 0;
  }

  // The cell of `u` along dimension d, and its `fraction` within that cell, from 0 to 1. The end of the range
  // is in the last cell.
  template <typename T>
  TFS_INLINE int Locate(int d, T u, T& fraction) const {
    const T wrapped = open[d] ? u : u - std::floor(u);
    const T above = wrapped > 0 ? wrapped : 0;
    const T v = (above < 1 ? above : 1) * Cells(d);
    const int cell = int(v) < Cells(d) ? int(v) : Cells(d) - 1;
    fraction = v - cell;
    return cell;
  }

  // The cells of all dimensions are numbered like the weights.
  int AllCells() const {
    int count = 1;
    for (int d = 0; d < dimensions; ++d) count *= Cells(d);
    return count;
  }

  template <typename T>
  TFS_INLINE int CellAt(const T* pseudo) const {
    int cell = 0;
    T fraction;
    for (int d = dimensions - 1; d >= 0; --d) cell = cell * Cells(d) + Locate(d, pseudo[d], fraction);
    return cell;
  }

  TFS_INLINE int WeightAt(int cell, int tap) const {
    int weight = 0;
    for (int d = 0, stride = 1; d < dimensions; cell /= Cells(d), tap /= degree + 1, stride *= size[d++]) {
      weight += (cell % Cells(d) + tap % (degree + 1)) % size[d] * stride;
    }
    return weight;
  }

  // The cell in which this tap has this weight, or -1.
  TFS_INLINE int CellWith(int weight, int tap) const {
    int cell = 0;
    for (int d = 0, stride = 1; d < dimensions; weight /= size[d], tap /= degree + 1, stride *= Cells(d++)) {
      const int along = (weight + degree * size[d] - tap % (degree + 1)) % size[d];
      if (along >= Cells(d)) return -1;
      cell += along * stride;
    }
    return cell;
  }
};

inline void CheckTapCount(int64_t edges, int64_t taps) {
  Require(taps == 0 || edges < kMaxInt32 / taps, "sizes overflow: ", edges, " edges with ", taps,
          " taps each pass the limit of ", kMaxInt32, " taps");
}

// The degree + 1 nonzero uniform B-splines at a fraction t of a cell.
template <int kDegree, typename T>
TFS_INLINE void BasisValues(T t, T* value) {
  const T r = 1 - t;
  if constexpr (kDegree == 0) {
    value[0] = 1;
  } else if constexpr (kDegree == 1) {
    value[0] = r, value[1] = t;
  } else if constexpr (kDegree == 2) {
    value[0] = r * r / 2, value[1] = t * r + T(0.5), value[2] = t * t / 2;
  } else {
    const T sixth = T(1) / 6;
    value[0] = r * r * r * sixth, value[1] = (t * t * (3 * t - 6) + 4) * sixth;
    value[2] = (r * r * (3 * r - 6) + 4) * sixth, value[3] = t * t * t * sixth;
  }
}

// Their derivatives in t, which are differences of the B-splines one degree lower.
template <int kDegree, typename T>
TFS_INLINE void BasisDerivatives(T t, T* slope) {
  T lower[kDegree];
  BasisValues<kDegree - 1>(t, lower);
  for (int j = 0; j <= kDegree; ++j) slope[j] = (j > 0 ? lower[j - 1] : 0) - (j < kDegree ? lower[j] : 0);
}

// All taps of kEdges edges at once: pseudo is [D, kEdges], and basis and index are [S, kEdges].
template <int kDegree, int kEdges, typename T>
TFS_INLINE void ExpandTaps(const Grid& grid, const T* __restrict__ pseudo, T* __restrict__ basis,
                           int32_t* __restrict__ index) {
  for (int e = 0; e < kEdges; ++e) basis[e] = 1, index[e] = 0;
  for (int d = 0, taps = 1, stride = 1; d < grid.dimensions; taps *= kDegree + 1, stride *= grid.size[d++]) {
    T factor[kDegree + 1][kEdges];
    int32_t offset[kDegree + 1][kEdges];
    for (int e = 0; e < kEdges; ++e) {
      T fraction, value[kDegree + 1];
      int point = grid.Locate(d, pseudo[d * kEdges + e], fraction);
      BasisValues<kDegree>(fraction, value);
      for (int j = 0; j <= kDegree; ++j, point = point + 1 == grid.size[d] ? 0 : point + 1) {
        factor[j][e] = value[j], offset[j][e] = point * stride;
      }
    }
    for (int s = 0; s < taps; ++s) {
      T previous[kEdges];
      int32_t base[kEdges];
      for (int e = 0; e < kEdges; ++e) previous[e] = basis[s * kEdges + e], base[e] = index[s * kEdges + e];
      for (int j = 0; j <= kDegree; ++j) {
        const int64_t to = int64_t{j * taps + s} * kEdges;
        for (int e = 0; e < kEdges; ++e) {
          basis[to + e] = previous[e] * factor[j][e], index[to + e] = base[e] + offset[j][e];
        }
      }
    }
  }
}

// A single tap, which suits a GPU: it needs no memory for partial products.
template <int kDegree, typename T>
TFS_INLINE void ExpandTap(const Grid& grid, const T* pseudo, unsigned tap, T& basis, int32_t& index) {
  T product = 1;
  int32_t sum = 0;
  for (int d = 0, stride = 1; d < grid.dimensions; tap /= kDegree + 1, stride *= grid.size[d++]) {
    const int piece = tap % (kDegree + 1);
    T fraction, value[kDegree + 1];
    sum += (grid.Locate(d, pseudo[d], fraction) + piece) % grid.size[d] * stride;
    BasisValues<kDegree>(fraction, value);
    for (int j = 0; j <= kDegree; ++j) product *= j == piece ? value[j] : 1;
  }
  basis = product, index = sum;
}

// The sum of an edge's taps that have this weight. There are several only on a short closed dimension.
template <int kDegree, typename T>
TFS_INLINE T BasisOfWeight(const Grid& grid, const T* pseudo, int weight) {
  T product = 1;
  for (int d = 0; d < grid.dimensions; weight /= grid.size[d++]) {
    T fraction, value[kDegree + 1], sum = 0;
    int point = grid.Locate(d, pseudo[d], fraction);
    BasisValues<kDegree>(fraction, value);
    for (int j = 0; j <= kDegree; ++j, point = point + 1 == grid.size[d] ? 0 : point + 1) {
      sum += point == weight % grid.size[d] ? value[j] : 0;
    }
    product *= sum;
  }
  return product;
}

// Calls body with the grid's degree as a compile-time constant.
template <typename Body>
void WithDegree(const Grid& grid, Body body) {
  if (grid.degree == 1) body(std::integral_constant<int, 1>{});
  if (grid.degree == 2) body(std::integral_constant<int, 2>{});
  if (grid.degree == 3) body(std::integral_constant<int, 3>{});
}

}  // namespace tf_spline::spline
