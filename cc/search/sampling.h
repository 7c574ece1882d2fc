// The steps of farthest.h that the devices share.
#pragma once

#include "cc/search/lanes.h"
#include "cc/search/tree.h"

namespace tf_spline::search {

template <typename T>
struct Sampling {
  Forest<T> forest;
  const T* positions;
  const T* centroids;           // [graphs, axes]
  const int32_t* places;        // [points]: where each point is in its tree
  const int64_t* first_sample;  // [graphs + 1]
  int32_t *samples, *cluster;
};

template <typename Device, typename T>
void SampleEachGraph(const Device& device, const Sampling<T>& sampling);

inline namespace TFS_TARGET {

// In place of the distance of a point that is a sample, or is no point at all.
constexpr int kTaken = -1;

template <typename T>
struct Farthest {
  T distance;
  int32_t id;

  TFS_LANES Farthest Or(Farthest other) const {
    return (other.distance > distance) | ((other.distance == distance) & (other.id < id)) ? other : *this;
  }
};

// A sample, or the centroid.
template <typename T>
struct Sample {
  const T* coordinates;
  int32_t place, number;
  bool is_first;  // whether it replaces all distances

  // Whether it may change a distance in a node whose farthest point is this one.
  TFS_LANES bool Reaches(const Tree<T>& tree, Node node, const Farthest<T>& farthest) const {
    if (is_first || node.Contains(place)) return true;
    const Interval<T>* const box = tree.Box(node);
    T sum = 0;
    for (int64_t axis = 0; axis < tree.axes; ++axis)
      sum += SquaredGap(coordinates[axis], box[axis].low, box[axis].high);
    return sum < farthest.distance;
  }

  // The distances to the points from `first` on, one in each lane.
  TFS_LANES Lanes<T> Distances(const Tree<T>& tree, int64_t first) const {
    Lanes<T> sum{};
    for (int64_t axis = 0; axis < tree.axes; ++axis)
      sum += Square(LoadLanes(tree.Plane(axis) + first) - coordinates[axis]);
    return sum;
  }
};

// Samples one graph, which has a point. `add(sample)` updates the distances, and returns the farthest point's
// id.
template <typename T, typename Add>
TFS_LANES void SampleGraph(const Sampling<T>& sampling, int64_t graph, bool writes_samples, Add add) {
  const int64_t axes = sampling.forest.all.axes;
  const int32_t first = sampling.first_sample[graph], end = sampling.first_sample[graph + 1];
  Sample<T> sample{sampling.centroids + graph * axes, -1, -1, true};
  for (int32_t next = first;; ++next) {
    const int32_t id = add(sample);
    if (next == end) return;
    if (writes_samples) sampling.samples[next] = id;
    sample = {sampling.positions + id * axes, sampling.places[id], next, next == first};
  }
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::search
