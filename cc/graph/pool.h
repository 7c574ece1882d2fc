// Reductions over the nodes of each cluster. They go through the nodes in order, so every device agrees.
#pragma once

#include "cc/graph/batch.h"

namespace tf_spline::graph {

struct Clusters {
  const int32_t* of_node;  // [nodes]
  int64_t nodes, count;
};

// Features are [signals, nodes or clusters, channels].
struct Width {
  int64_t signals, channels;
};

// Each function refuses a cluster out of range.
template <typename Device, typename T>
struct Pool {
  // No cluster may be empty.
  static void Mean(const Device& device, Clusters clusters, Positions<T> positions, T* out);
  // `winners` gets the node behind each value: the first of equals, or a NaN. An empty cluster gives 0 and
  // kNone.
  static void Maximum(const Device& device, Clusters clusters, Width width, const T* x, T* out,
                      int32_t* winners);
  static void MaximumGradient(const Device& device, Clusters clusters, Width width, const int32_t* winners,
                              const T* out_grad, T* x_grad);
};

}  // namespace tf_spline::graph
