// One round of Graclus. Nodes are visited by rank, and each free one pairs with its heaviest free neighbour.
//
// A GPU finds the same matching in parallel steps. Visiting nodes by rank takes edges in this order: by the
// rank of their earlier end, then heaviest first. In each step every free node proposes its first edge to a
// free node. An edge that both ends propose precedes all that compete with it, so the visits would take it
// too. A mesh needs about ten steps.
//
// A trained model depends on these formulas, so they must never change, and must round identically on all
// devices.
#pragma once

#include <cmath>

#include "cc/graph/batch.h"
#include "cc/runtime/target.h"

namespace tf_spline::graph {

// A hash of a node's number within its graph. It is a bijection, so no two ranks are equal.
TFS_INLINE uint32_t RankOf(uint32_t number, uint32_t seed) {
  uint32_t hash = number + seed;
  hash = (hash ^ hash >> 16) * 0x45d9f3bu;
  hash = (hash ^ hash >> 16) * 0x45d9f3bu;
  return hash ^ hash >> 16;
}

// The normalised cut of the edge's length. The square of a float is exact as a double, so it makes no
// difference whether a compiler fuses the multiplication and the addition.
template <typename T>
TFS_INLINE double EdgeWeight(Positions<T> positions, int32_t a, int32_t b, int32_t a_degree,
                             int32_t b_degree) {
  double squared = 0;
  for (int64_t axis = 0; axis < positions.axes; ++axis) {
    const double offset = float(positions.Offset(a, b, axis));
    squared += offset * offset;
  }
  return std::sqrt(squared) * (1.0 / a_degree + 1.0 / b_degree);
}

// The argmax of the edge weight. It starts as the node itself, and sees the neighbours in ascending order, so
// the smaller number wins a tie.
struct Heaviest {
  int32_t node;
  double weight = -1;

  TFS_INLINE void Update(int32_t neighbour, double candidate_weight) {
    const bool wins = candidate_weight > weight;
    node = wins ? neighbour : node, weight = wins ? candidate_weight : weight;
  }
};

template <typename T>
struct Matching {
  Positions<T> positions;
  int64_t graphs;
  const int64_t* first_node;
  const int32_t* graph_of;
  // The undirected neighbours of each node, as CSR, without self-loops.
  const int64_t* begin;
  const int32_t* neighbours;
  uint32_t seed;
  int32_t* leaders;  // kNone while a node is free; then the smaller of its pair, or itself

  TFS_INLINE uint32_t Rank(int32_t node) const { return RankOf(node - first_node[graph_of[node]], seed); }

  TFS_INLINE double Weight(int32_t a, int32_t b) const {
    return EdgeWeight(positions, a, b, begin[a + 1] - begin[a], begin[b + 1] - begin[b]);
  }

  template <typename Visit>
  TFS_DEVICE void ForFreeNeighbours(int32_t node, Visit visit) const {
    for (int64_t i = begin[node]; i < begin[node + 1]; ++i) {
      if (leaders[neighbours[i]] == kNone) visit(neighbours[i]);
    }
  }
};

inline namespace TFS_TARGET {

// A Graph has the methods of Matching. These two return the node itself if no neighbour is free.
template <typename Graph>
TFS_DEVICE int32_t HeaviestFreeNeighbour(const Graph& graph, int32_t node) {
  Heaviest best{node};
  graph.ForFreeNeighbours(node, [&](int32_t other) { best.Update(other, graph.Weight(node, other)); });
  return best.node;
}

template <typename Graph>
TFS_DEVICE int32_t Proposal(const Graph& graph, int32_t node) {
  int32_t earliest = node;
  graph.ForFreeNeighbours(node, [&](int32_t other) {
    if (graph.Rank(other) < graph.Rank(earliest)) earliest = other;
  });
  return earliest == node ? HeaviestFreeNeighbour(graph, node) : earliest;
}

// A free node's leader after a step, or kNone if its proposal was not mutual.
TFS_INLINE int32_t AgreedLeader(const int32_t* proposals, int32_t node) {
  return proposals[proposals[node]] == node ? Min(node, proposals[node]) : kNone;
}

}  // namespace TFS_TARGET

// Fills in the leaders, which must all be kNone.
template <typename Device, typename T>
void Match(const Device& device, Matching<T> matching);

}  // namespace tf_spline::graph
