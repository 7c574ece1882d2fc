// A packet is a query in each lane. Its queries are neighbours, so they traverse a tree together: a node is
// visited if any of them needs it. Each point is then loaded once for all, and no lane diverges.
#pragma once

#include "cc/search/lanes.h"
#include "cc/search/tree.h"

namespace tf_spline::search {
inline namespace TFS_TARGET {

constexpr int kMaxTreeDepth = 32;

template <typename T>
struct Packet {
  Tree<T> tree;     // the one to search
  const T* planes;  // the queries' coordinates, as in a tree
  int64_t stride;
  Ids<T> own_ids;  // -1 if the queries are not the tree's points
  int64_t time_axis;

  TFS_LANES Lanes<T> Coordinate(int64_t axis) const { return LoadLanes(planes + axis * stride); }

  // Distances are squared, and infinite to what a query must not choose.
  TFS_LANES Lanes<T> DistanceToBox(Node node) const {
    const Interval<T>* const box = tree.Box(node);
    Lanes<T> sum{};
    for (int64_t axis = 0; axis < tree.axes; ++axis)
      sum += SquaredGap(Coordinate(axis), box[axis].low, box[axis].high);
    return time_axis < 0 ? sum : IfEarlier(box[time_axis].low, sum);
  }

  TFS_LANES Lanes<T> IfEarlier(T time, Lanes<T> distance) const {
    return time < Coordinate(time_axis) ? distance : Splat(kInfinity<T>);
  }

  // Passes the leaf's points to the collector. The sums of a run are independent, which hides their latency.
  template <typename Collector>
  TFS_LANES void ScanLeaf(Node leaf, Collector& collector) const {
    constexpr int kRun = 8;  // fits the 16 registers of AVX2
    Lanes<T> distances[kLeafSize];
    const int32_t* const ids = tree.ids + leaf.begin;
    unsigned wanted = 0;
    for (int first = 0; first < leaf.Size(); first += kRun) {
      Lanes<T> sums[kRun] = {};
      for (int64_t axis = 0; axis < tree.axes; ++axis) {
        const Lanes<T> query = Coordinate(axis);
        const T* const points = tree.Plane(axis) + leaf.begin + first;
        TFS_UNROLL for (int i = 0; i < kRun; ++i) sums[i] += Square(query - points[i]);
      }
      if (time_axis >= 0) {
        const T* const times = tree.Plane(time_axis) + leaf.begin + first;
        TFS_UNROLL for (int i = 0; i < kRun; ++i) sums[i] = IfEarlier(times[i], sums[i]);
      }
      TFS_UNROLL for (int i = 0; i < kRun; ++i) {
        distances[first + i] = sums[i];
        wanted |= unsigned{collector.Wants(sums[i], ids[first + i]) != 0} << (first + i);
      }
    }
    for (wanted &= (1u << leaf.Size()) - 1; wanted; wanted &= wanted - 1) {
      const int i = LowestBit(wanted);
      collector.Add(own_ids == Id<T>(ids[i]) ? Splat(kInfinity<T>) : distances[i], ids[i]);
    }
  }

  // Goes depth first, and first into the child that is nearer to most queries. `collector.Wants(distance,
  // id)` has a bit for each lane that would keep such a point. It is asked about a node's nearest possible
  // point with the node's smallest id, which also prunes among coincident points.
  template <typename Collector>
  TFS_LANES void Search(Collector& collector) const {
    struct Visit {
      Lanes<T> distance;
      Node node;
      int32_t min_id;
    } stack[kMaxTreeDepth];
    stack[0] = {Lanes<T>{}, tree.Root(), 0};
    for (int pending = 1; pending > 0;) {
      const Visit& visit = stack[--pending];
      const Node node = visit.node;
      const unsigned lanes = collector.Wants(visit.distance, visit.min_id);
      if (!lanes) continue;
      if (node.IsLeaf()) {
        ScanLeaf(node, collector);
        continue;
      }
      const Visit left{DistanceToBox(node.Left()), node.Left(), tree.MinId(node.Left())};
      const Visit right{DistanceToBox(node.Right()), node.Right(), tree.MinId(node.Right())};
      const int votes = PopCount(lanes & Ballot(left.distance < right.distance)) -
                        PopCount(lanes & Ballot(right.distance < left.distance));
      const bool left_first = (votes > 0) | ((votes == 0) & (left.min_id < right.min_id));
      stack[pending + left_first] = left;
      stack[pending + !left_first] = right;
      pending += 2;
    }
  }
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::search
