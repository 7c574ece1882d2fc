// One round of Graclus. Nodes are visited by rank, and each free one pairs with its heaviest free neighbour.
//
// A trained model depends on these formulas, so they must never change, and must round alike on all devices.
#pragma once

#include <cmath>

#include "cc/graph/batch.h"

namespace tf_spline::graph {

// A hash of a node's number within its graph. Each step can be undone, so no two ranks are equal.
TFS_INLINE uint32_t RankOf(uint32_t number, uint32_t seed) {
  uint32_t hash = number + seed;
  hash = (hash ^ hash >> 16) * 0x45d9f3bu;
  hash = (hash ^ hash >> 16) * 0x45d9f3bu;
  return hash ^ hash >> 16;
}

// Starts as a node itself, and is offered its neighbours in order, so the smaller number wins a tie.
struct Heaviest {
  int32_t node;
  double weight = -1;

  TFS_INLINE void Offer(int32_t neighbour, double its_weight) {
    const bool wins = its_weight > weight;
    node = wins ? neighbour : node, weight = wins ? its_weight : weight;
  }
};

template <typename T>
struct Matching {
  Positions<T> positions;
  int64_t graphs;
  const int64_t* first_node;
  const int32_t* graph_of;
  // The Rows of the other nodes that an edge in either direction joins to each node.
  const int64_t* begin;
  const int32_t* neighbours;
  uint32_t seed;
  int32_t* leaders;  // kNone while a node is free; then the smaller of its pair, or itself

  TFS_INLINE uint32_t Rank(int32_t node) const { return RankOf(node - first_node[graph_of[node]], seed); }

  // The normalised cut of the edge's length. The square of a float is exact as a double, so it makes no
  // difference whether a compiler fuses the multiplication and the addition.
  TFS_INLINE double Weight(int32_t a, int32_t b) const {
    double squared = 0;
    for (int64_t axis = 0; axis < positions.axes; ++axis) {
      const double offset = float(positions.Offset(a, b, axis));
      squared += offset * offset;
    }
    return std::sqrt(squared) * (1.0 / (begin[a + 1] - begin[a]) + 1.0 / (begin[b + 1] - begin[b]));
  }

  TFS_INLINE int32_t HeaviestFreeNeighbour(int32_t node) const {
    Heaviest best{node};
    for (int64_t i = begin[node]; i < begin[node + 1]; ++i) {
      if (leaders[neighbours[i]] == kNone) best.Offer(neighbours[i], Weight(node, neighbours[i]));
    }
    return best.node;
  }
};

// Fills in the leaders, which must all be kNone.
template <typename Device, typename T>
void Match(const Device& device, Matching<T> matching);

}  // namespace tf_spline::graph
