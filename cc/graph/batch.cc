#include "cc/graph/batch.h"

#include <cmath>

#include "cc/runtime/target.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

// Some values, for a message.
template <typename T>
std::string Quote(const Device& device, const T* values, int64_t count) {
  constexpr int64_t kMost = 8;
  std::ostringstream text;
  for (int64_t i = 0; i < Min(count, kMost); ++i) text << (i ? " " : "") << Fetch(device, values + i);
  return "[" + text.str() + (count > kMost ? " ...]" : "]");
}

std::string Quote(const Device& device, Indices indices, int64_t first, int64_t count) {
  return indices.narrow ? Quote(device, indices.narrow + first, count)
                        : Quote(device, indices.wide + first, count);
}

// What the loops over a batch find. A fault is offered as its distance from the end, so that the first wins.
enum Fact { kBadPosition, kBadId, kEdgeBetweenGraphs, kTotalNodes, kMaxGraphNodes, kFacts };
using Facts = Maxima<kFacts>;

template <typename T>
void ReadPositions(Positions<T> positions, Maximiser<kFacts>& found) {
  const int64_t count = positions.nodes * positions.axes;
  found.Over(
      count, TFS_LAMBDA(int64_t i, Facts& facts) {
        if (!std::isfinite(positions.values[i])) facts.Offer(kBadPosition, count - i);
      });
}

void ReadNodeCounts(const Device& device, Indices counts, const Batch& batch, Maximiser<kFacts>& found) {
  const int64_t graphs = batch.graphs, nodes = batch.nodes;
  int64_t* const first_node = batch.first_node.get();
  int32_t* const graph_of = batch.graph_of.get();
  found.Over(
      graphs, TFS_LAMBDA(int64_t g, Facts& facts) {
        // A count out of range becomes one that is too large, but cannot overflow the sum.
        first_node[g] = counts[g] < 0 ? nodes + 1 : Min(counts[g], nodes + 1);
        facts.Offer(kMaxGraphNodes, first_node[g]);
      });
  Tables<Device>::PrefixSum(device, first_node, graphs);
  found.Over(
      nodes + 1, TFS_LAMBDA(int64_t node, Facts& facts) {
        if (node == nodes) return facts.Offer(kTotalNodes, first_node[graphs]);
        graph_of[node] = CountBelow(first_node + 1, graphs, node + 1);
      });
}

// The counts have not been checked yet, so this must not use `graph_of` as an index.
void ReadEdges(Indices ids, const Batch& batch, Maximiser<kFacts>& found) {
  const int64_t count = ids.rows, nodes = batch.nodes;
  const int32_t* const graph_of = batch.graph_of.get();
  Pair* const edges = batch.edges.get();
  found.Over(
      count, TFS_LAMBDA(int64_t e, Facts& facts) {
        const int64_t source = ids[2 * e], target = ids[2 * e + 1];
        edges[e] = {int32_t(source), int32_t(target)};
        if (Max<uint64_t>(source, target) >= uint64_t(nodes)) {
          facts.Offer(kBadId, count - e);
        } else if (graph_of[source] != graph_of[target]) {
          facts.Offer(kEdgeBetweenGraphs, count - e);
        }
      });
}

template <typename T>
void RefuseFaults(const Device& device, const Facts& facts, Positions<T> positions, Indices edges,
                  Indices node_counts) {
  const int64_t nodes = positions.nodes, axes = positions.axes;
  if (facts.value[kBadPosition] >= 0) {
    const int64_t node = (nodes * axes - facts.value[kBadPosition]) / axes;
    Refuse("`positions` must be finite. Received positions[", node,
           "] = ", Quote(device, positions.values + node * axes, axes), ".");
  }
  if (facts.value[kTotalNodes] != nodes) {
    Refuse("`node_counts` must be non-negative and add up to the ", nodes,
           " nodes. Received: ", Quote(device, node_counts, 0, node_counts.rows));
  }
  const auto received = [&](Fact fault) {
    const int64_t e = edges.rows - facts.value[fault];
    return "Received edges[" + std::to_string(e) + "] = " + Quote(device, edges, 2 * e, 2) + ".";
  };
  if (facts.value[kBadId] >= 0) Refuse("Node ids must be in [0, ", nodes, "). ", received(kBadId));
  if (facts.value[kEdgeBetweenGraphs] >= 0) {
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
  Maximiser<kFacts> found(device);
  ReadPositions(positions, found);
  ReadNodeCounts(device, node_counts, batch, found);
  ReadEdges(edges, batch, found);
  const Facts facts = found.Result();
  RefuseFaults(device, facts, positions, edges, node_counts);
  batch.max_graph_nodes = facts.value[kMaxGraphNodes];
  return batch;
}

template Batch CheckedBatch(const Device&, Positions<float>, Indices, Indices);
template Batch CheckedBatch(const Device&, Positions<double>, Indices, Indices);

}  // namespace tf_spline::graph
