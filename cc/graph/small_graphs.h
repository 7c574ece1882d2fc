// Faster forms of Graclus and Coarsening::Merge, with the same results, for batches in which no graph has
// more than kSmallGraphNodes nodes. They leave out `graph_of`.
#pragma once

#include "cc/graph/coarsen.h"
#include "cc/graph/node_set.h"

namespace tf_spline::graph {

template <typename Device, typename T>
Coarse<T> GraclusOfSmallGraphs(const Device& device, const Batch& batch, Positions<T> positions,
                               int64_t rounds, const int64_t* seed);

template <typename T>
Coarse<T> MergeSmallGraphs(const Gpu& device, const Batch& batch, Positions<T> positions,
                           const int32_t* leaders);

}  // namespace tf_spline::graph
