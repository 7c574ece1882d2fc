// A batch of graphs, checked once so that the other kernels can trust every id in it.
#pragma once

#include "cc/graph/csr.h"

namespace tf_spline::graph {

// An int32 or int64 array: one of the two pointers is set, unless it is empty.
struct Indices {
  const int32_t* int32s;
  const int64_t* int64s;
  int64_t rows;

  TFS_INLINE int64_t operator[](int64_t i) const { return int32s ? int32s[i] : int64s[i]; }
};

template <typename T>
struct Positions {
  const T* values;  // [nodes, axes]
  int64_t nodes, axes;

  TFS_INLINE T Offset(int64_t from, int64_t to, int64_t axis) const {
    return values[from * axes + axis] - values[to * axes + axis];
  }
};

struct Batch {
  int64_t graphs, nodes, edge_count;
  Array<int64_t> first_node;            // [graphs + 1]
  Array<int32_t> graph_of;              // [nodes]
  Array<Pair> edges;                    // (source, target)
  int64_t max_graph_nodes = kMaxInt32;  // an upper bound
};

// Rejects counts that do not add up, ids out of range, edges between graphs, and positions that are not
// finite. It synchronises a GPU's stream once.
template <typename Device, typename T>
Batch CheckedBatch(const Device& device, Positions<T> positions, Indices edges, Indices node_counts);

}  // namespace tf_spline::graph
