// Reductions over the nodes of each cluster. The results are bitwise identical on all devices.
#pragma once

#include "cc/graph/batch.h"

namespace tf_spline::graph {

struct Clusters {
  const int32_t* of_node;  // [nodes]
  int64_t nodes, count;

  TFS_INLINE bool InRange(int64_t node) const { return of_node[node] >= 0 && of_node[node] < count; }
};

// Features are [signals, nodes or clusters, channels].
struct FeatureShape {
  int64_t signals, channels;
};

// A node whose cluster is out of range is ignored.
template <typename Device, typename T>
struct Pool {
  // Rejects such a node instead. Only this function synchronises a GPU's stream.
  static void CheckRange(const Device& device, Clusters clusters);
  // No cluster may be empty.
  static void Mean(const Device& device, Clusters clusters, Positions<T> positions, T* out);
  // `winners` gets the argmax: the first node on a tie, or one with a NaN. An empty cluster gives 0 and
  // kNone.
  static void Maximum(const Device& device, Clusters clusters, FeatureShape width, const T* x, T* out,
                      int32_t* winners);
  static void MaximumGradient(const Device& device, Clusters clusters, FeatureShape width,
                              const int32_t* winners, const T* out_grad, T* x_grad);
};

// Pool::Maximum on a GPU.
template <typename T>
void MaximumByAtomics(const Gpu& device, Clusters clusters, FeatureShape width, const T* x, T* out,
                      int32_t* winners);

}  // namespace tf_spline::graph
