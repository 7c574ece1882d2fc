// Merges the nodes of each cluster into one.
//
// Clusters are given by *leaders*: each node points to its cluster's representative, which points to itself.
// Clusters are numbered in their leaders' order, which keeps each graph's nodes together.
#pragma once

#include "cc/graph/batch.h"

namespace tf_spline::graph {

template <typename T>
struct Coarse {
  Batch batch;             // without self-loops or repeated edges, sorted by target and then by source
  Array<T> positions;      // the means over the finest nodes
  Array<int32_t> cluster;  // for each of the finest nodes
};

// Where the parts of a Coarse go.
template <typename T>
struct CoarseOutputs {
  int32_t* edges;
  T* positions;
  int32_t *node_counts, *cluster;
};

template <typename Device, typename T>
struct Coarsening {
  // Merge for a caller's leaders. Rejects one that is out of range, in another graph, or led by another.
  static Coarse<T> CheckAndMerge(const Device& device, const Batch& batch, const int32_t* leaders,
                                 Positions<T> positions);
  // `earlier` maps the nodes of `finest` to those of `batch`; null if they are the same.
  static Coarse<T> Merge(const Device& device, const Batch& batch, const int32_t* leaders,
                         Positions<T> finest, const int32_t* earlier = nullptr);
  static void Write(const Device& device, const Coarse<T>& coarse, Positions<T> finest, CoarseOutputs<T> out);
};

}  // namespace tf_spline::graph
