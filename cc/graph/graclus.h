// Graclus pooling (Dhillon, Guan and Kulis, 2007): rounds of greedy matching, each followed by a merge.
#pragma once

#include "cc/graph/coarsen.h"

namespace tf_spline::graph {

// `rounds` must be at least 1. The low 32 bits of `seed`, which is in the device's memory, pick the order of
// the visits; see RankOf.
template <typename Device, typename T>
Coarse<T> Graclus(const Device& device, const Batch& batch, Positions<T> positions, int64_t rounds,
                  const int64_t* seed);

}  // namespace tf_spline::graph
