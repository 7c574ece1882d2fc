// Farthest-point sampling (Gonzalez, 1985). A graph's first sample is its point farthest from the centroid,
// and each further one is the point farthest from all earlier samples. Distances and ties are as in
// neighbors.h.
//
// Each point keeps its distance to the nearest sample, and nodes of the k-d tree keep their farthest point. A
// new sample changes nothing in a node whose box is at least that far away, so most of a large cloud is
// skipped.
#pragma once

#include "cc/search/tree.h"

namespace tf_spline::search {

// `allocate(samples)` is called once, for the samples' rows in the order of their choice. `cluster` gets the
// number of each point's nearest sample: the earliest of equally near ones, or its own.
template <typename Device, typename T>
void SampleFarthest(const Device& device, const Cloud<T>& cloud, const int64_t* sample_counts,
                    const std::function<int32_t*(int64_t samples)>& allocate, int32_t* cluster);

}  // namespace tf_spline::search
