// Edges to each query from its nearest points in the same graph.
//
// The distance is the sum of the squared differences, added in the order of the axes and rounded at each
// step. Ties go to the smaller id. So every device, and the portable form, finds the same edges.
#pragma once

#include "cc/search/tree.h"

namespace tf_spline::search {

constexpr int64_t kMaxEdges = 1 << 28;

// Which points a query chooses.
template <typename T>
struct Neighborhood {
  int64_t k;
  T max_squared_distance;  // inclusive, and may be infinite
  int64_t time_axis;       // unless it is -1, only points that are strictly earlier on this axis
};

// Without `queries`, each point is a query, and does not choose itself. `allocate(edges)` is called once, for
// rows (point, query), which are sorted by query and then by point.
template <typename Device, typename T>
void FindNeighbors(const Device& device, const Cloud<T>& points, const Cloud<T>* queries,
                   Neighborhood<T> rule, const std::function<graph::Pair*(int64_t edges)>& allocate);

}  // namespace tf_spline::search
