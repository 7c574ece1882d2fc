// The two steps of the graph kernels that each device does its own way: grouping, and prefix sums.
#pragma once

#include "cc/runtime/device.h"

namespace tf_spline::graph {

// An entry of a sparse table. An edge is one too: its target is its row.
struct Pair {
  int32_t value, row;
};

constexpr int32_t kNone = -1;

// Row r holds values[begin[r]] up to values[begin[r + 1]].
struct Csr {
  Array<int64_t> begin;
  Array<int32_t> values;
};

// Neither waits for a GPU.
template <typename Device>
struct CsrOps {
  // Lists each row's distinct values in ascending order. Pairs whose row is kNone are left out; all other
  // rows must be below `rows`, and their values below `limit`.
  static Csr FromPairs(const Device& device, const Pair* pairs, int64_t count, int64_t rows, int64_t limit);

  // Replaces each of `count + 1` values by the sum of those before it. The last need not be set.
  static void PrefixSum(const Device& device, int64_t* values, int64_t count);
};

}  // namespace tf_spline::graph
