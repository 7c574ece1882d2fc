// Graclus pooling (Dhillon, Guan and Kulis, 2007): rounds of greedy matching, each followed by a merge.
#pragma once

#include "cc/graph/coarsen.h"

namespace tf_spline::graph {

// `rounds` must be at least 1. `seed` picks the order of the visits; see RankOf.
template <typename Device, typename T>
Coarse<T> Graclus(const Device& device, const Batch& batch, Positions<T> positions, int64_t rounds,
                  uint32_t seed);

// The same on a CPU, and much faster, if no graph has more nodes than this. It leaves out `graph_of`.
constexpr int kSmallGraphNodes = 128;

template <typename Device, typename T>
Coarse<T> GraclusOfSmallGraphs(const Device& device, const Batch& batch, Positions<T> positions,
                               int64_t rounds, uint32_t seed);

}  // namespace tf_spline::graph
