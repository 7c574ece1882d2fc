// The two steps of the graph kernels that are device-specific: conversion from COO to CSR, and prefix sums.
#pragma once

#include "cc/runtime/device.h"

namespace tf_spline::graph {

// An entry of a sparse matrix in COO form. For an edge, the value is the source and the row is the target.
struct Pair {
  int32_t value, row;
};

constexpr int32_t kNone = -1;

// Row r holds values[begin[r]] up to values[begin[r + 1]].
struct Csr {
  Array<int64_t> begin;
  Array<int32_t> values;
};

// Neither synchronises a GPU's stream.
template <typename Device>
struct CsrOps {
  // Lists each row's distinct values in ascending order. Pairs whose row is kNone are left out; all other
  // rows must be below `rows`, and their values below `limit`.
  static Csr FromPairs(const Device& device, const Pair* pairs, int64_t count, int64_t rows, int64_t limit);

  // The exclusive prefix sum of `count + 1` values, in place. The last input need not be initialised.
  static void PrefixSum(const Device& device, int64_t* values, int64_t count);
};

}  // namespace tf_spline::graph
