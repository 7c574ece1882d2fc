// Validates a batch in parallel loops over its positions, counts and edges, which all update one set of
// maxima. A prefix sum of the counts gives each graph's first node, and a binary search each node's graph.
#include "cc/graph/batch.h"

#include <cmath>

#include "cc/runtime/target.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

// The first few values, for an error message.
template <typename T>
std::string Format(const Device& device, const T* values, int64_t count) {
  constexpr int64_t kMax = 8;
  std::ostringstream text;
  for (int64_t i = 0; i < Min(count, kMax); ++i) text << (i ? " " : "") << Fetch(device, values + i);
  return "[" + text.str() + (count > kMax ? " ...]" : "]");
}

std::string Format(const Device& device, Indices indices, int64_t first, int64_t count) {
  return indices.int32s ? Format(device, indices.int32s + first, count)
                        : Format(device, indices.int64s + first, count);
}

// What the loops compute. An error is recorded as its distance from the end, so that the maximum is the
// first.
enum Stat { kBadPosition, kBadId, kEdgeBetweenGraphs, kTotalNodes, kMaxGraphNodes, kStatCount };
using Stats = Maxima<kStatCount>;

template <typename T>
void ReadPositions(Positions<T> positions, MaxReduction<kStatCount>& reduction) {
  const int64_t count = positions.nodes * positions.axes;
  reduction.Over(
      count, TFS_LAMBDA(int64_t i, Stats& stats) {
        if (!std::isfinite(positions.values[i])) stats.Update(kBadPosition, count - i);
      });
}

void ReadNodeCounts(const Device& device, Indices counts, const Batch& batch,
                    MaxReduction<kStatCount>& reduction) {
  const int64_t graphs = batch.graphs, nodes = batch.nodes;
  int64_t* const first_node = batch.first_node.get();
  int32_t* const graph_of = batch.graph_of.get();
  reduction.Over(
      graphs, TFS_LAMBDA(int64_t g, Stats& stats) {
        // A count out of range becomes one that is too large, but cannot overflow the sum.
        first_node[g] = counts[g] < 0 ? nodes + 1 : Min(counts[g], nodes + 1);
        stats.Update(kMaxGraphNodes, first_node[g]);
      });
  CsrOps<Device>::PrefixSum(device, first_node, graphs);
  reduction.Over(
      nodes + 1, TFS_LAMBDA(int64_t node, Stats& stats) {
        if (node == nodes) return stats.Update(kTotalNodes, first_node[graphs]);
        graph_of[node] = LowerBound(first_node + 1, graphs, node + 1);
      });
}

// The counts have not been checked yet, so this must not use `graph_of` as an index.
void ReadEdges(Indices ids, const Batch& batch, MaxReduction<kStatCount>& reduction) {
  const int64_t count = ids.rows, nodes = batch.nodes;
  const int32_t* const graph_of = batch.graph_of.get();
  Pair* const edges = batch.edges.get();
  reduction.Over(
      count, TFS_LAMBDA(int64_t e, Stats& stats) {
        const int64_t source = ids[2 * e], target = ids[2 * e + 1];
        edges[e] = {int32_t(source), int32_t(target)};
        if (Max<uint64_t>(source, target) >= uint64_t(nodes)) {
          stats.Update(kBadId, count - e);
        } else if (graph_of[source] != graph_of[target]) {
          stats.Update(kEdgeBetweenGraphs, count - e);
        }
      });
}

template <typename T>
void ThrowIfInvalid(const Device& device, const Stats& stats, Positions<T> positions, Indices edges,
                    Indices node_counts) {
  const int64_t nodes = positions.nodes, axes = positions.axes;
  if (stats.value[kBadPosition] >= 0) {
    const int64_t node = (nodes * axes - stats.value[kBadPosition]) / axes;
    Refuse("`positions` must be finite. Received positions[", node,
           "] = ", Format(device, positions.values + node * axes, axes), ".");
  }
  if (stats.value[kTotalNodes] != nodes) {
    Refuse("`node_counts` must be non-negative and add up to the ", nodes,
           " nodes. Received: ", Format(device, node_counts, 0, node_counts.rows));
  }
  const auto received = [&](Stat error) {
    const int64_t e = edges.rows - stats.value[error];
    return "Received edges[" + std::to_string(e) + "] = " + Format(device, edges, 2 * e, 2) + ".";
  };
  if (stats.value[kBadId] >= 0) Refuse("Node ids must be in [0, ", nodes, "). ", received(kBadId));
  if (stats.value[kEdgeBetweenGraphs] >= 0) {
    Refuse("An edge must stay within one graph of `node_counts`. ", received(kEdgeBetweenGraphs));
  }
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
Batch CheckedBatch(const Device& device, Positions<T> positions, Indices edges, Indices node_counts) {
  Batch batch{node_counts.rows,
              positions.nodes,
              edges.rows,
              device.template Allocate<int64_t>(node_counts.rows + 1),
              device.template Allocate<int32_t>(positions.nodes),
              device.template Allocate<Pair>(edges.rows)};
  MaxReduction<kStatCount> reduction(device);
  ReadPositions(positions, reduction);
  ReadNodeCounts(device, node_counts, batch, reduction);
  ReadEdges(edges, batch, reduction);
  const Stats stats = reduction.Result();
  ThrowIfInvalid(device, stats, positions, edges, node_counts);
  batch.max_graph_nodes = stats.value[kMaxGraphNodes];
  return batch;
}

template Batch CheckedBatch(const Device&, Positions<float>, Indices, Indices);
template Batch CheckedBatch(const Device&, Positions<double>, Indices, Indices);

}  // namespace tf_spline::graph
