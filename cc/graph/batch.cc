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

void ReadNodeCounts(const Device& device, Indices counts, Batch& batch) {
  const int64_t graphs = batch.graphs, nodes = batch.nodes;
  int64_t* const first_node = batch.first_node.get();
  int32_t* const graph_of = batch.graph_of.get();
  // A count out of range becomes one that is too large, but cannot overflow the sum.
  ForEach(
      device, graphs,
      TFS_LAMBDA(int64_t g) { first_node[g] = counts[g] < 0 ? nodes + 1 : Min(counts[g], nodes + 1); });
  if (Tables<Device>::SumBefore(device, first_node, graphs) != nodes) {
    Refuse("`node_counts` must be non-negative and add up to the ", nodes,
           " nodes. Received: ", Quote(device, counts, 0, graphs));
  }
  ForEach(
      device, nodes,
      TFS_LAMBDA(int64_t node) { graph_of[node] = CountBelow(first_node + 1, graphs, node + 1); });
}

void ReadEdges(const Device& device, Indices ids, Batch& batch) {
  const int64_t count = ids.rows, nodes = batch.nodes;
  const int32_t* const graph_of = batch.graph_of.get();
  Pair* const edges = batch.edges.get();
  const auto faults = Maximise<2>(
      device, count, TFS_LAMBDA(int64_t e, Maxima<2>& faults) {
        const int64_t source = ids[2 * e], target = ids[2 * e + 1];
        edges[e] = {int32_t(source), int32_t(target)};
        if (Max<uint64_t>(source, target) >= uint64_t(nodes)) {
          faults.Offer(0, count - e);
        } else if (graph_of[source] != graph_of[target]) {
          faults.Offer(1, count - e);
        }
      });
  const auto received = [&](int fault) {
    const int64_t e = count - faults.value[fault];
    return "Received edges[" + std::to_string(e) + "] = " + Quote(device, ids, 2 * e, 2) + ".";
  };
  if (faults.value[0] >= 0) Refuse("Node ids must be in [0, ", nodes, "). ", received(0));
  if (faults.value[1] >= 0) Refuse("An edge must stay within one graph of `node_counts`. ", received(1));
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
Batch CheckedBatch(const Device& device, Positions<T> positions, Indices edges, Indices node_counts) {
  const int64_t bad = FindFirst(
      device, positions.nodes * positions.axes,
      TFS_LAMBDA(int64_t i) { return !std::isfinite(positions.values[i]); });
  if (bad >= 0) {
    const int64_t node = bad / positions.axes;
    Refuse("`positions` must be finite. Received positions[", node,
           "] = ", Quote(device, positions.values + node * positions.axes, positions.axes), ".");
  }
  Batch batch{node_counts.rows,
              positions.nodes,
              edges.rows,
              device.template Allocate<int64_t>(node_counts.rows + 1),
              device.template Allocate<int32_t>(positions.nodes),
              device.template Allocate<Pair>(edges.rows)};
  ReadNodeCounts(device, node_counts, batch);
  ReadEdges(device, edges, batch);
  return batch;
}

template Batch CheckedBatch(const Device&, Positions<float>, Indices, Indices);
template Batch CheckedBatch(const Device&, Positions<double>, Indices, Indices);

}  // namespace tf_spline::graph
