// Edges to each event of a camera from the nearest strictly earlier events of its graph.
//
// Differences are taken in integers, so only they matter, however large the times are. The squared distance
// is (x^2 + y^2) + t^2 of the scaled differences in double, rounded at each step. Each pixel offers its `k`
// latest events, and ties go to the smaller id. So every device finds the same edges.
#pragma once

#include "cc/graph/batch.h"

namespace tf_spline::search {

constexpr int64_t kMaxEventNeighbors = 256;
constexpr int64_t kMaxReach = 128;           // pixels from an event to a neighbour, on each axis
constexpr int64_t kMaxPixels = 1 << 25;      // in the rectangle around a batch's events
constexpr int64_t kMaxPixelValue = 1 << 30;  // in magnitude

struct Events {
  const int64_t* values;  // [size, columns], starting with x, y and t
  int64_t size, columns;

  TFS_INLINE int64_t X(int64_t id) const { return values[id * columns]; }
  TFS_INLINE int64_t Y(int64_t id) const { return values[id * columns + 1]; }
  TFS_INLINE int64_t Time(int64_t id) const { return values[id * columns + 2]; }
  TFS_INLINE double Age(int64_t id, int64_t now) const { return uint64_t(now) - uint64_t(Time(id)); }
};

struct EventRule {
  int64_t k;
  double radius, scale[3];
};

template <typename T>
struct EventEdges {
  graph::Pair* edges;  // (source, target - history), sorted by target and then by source
  T* pseudo;           // [edges, 3]: the scaled offset / (2 radius) + 1/2
};

// The first `history` events are only sources. `allocate(edges)` is called once.
template <typename Device, typename T>
void BuildEventGraph(const Device& device, Events events, graph::Indices node_counts, int64_t history,
                     const EventRule& rule, const std::function<EventEdges<T>(int64_t edges)>& allocate);

}  // namespace tf_spline::search
