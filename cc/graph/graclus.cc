// Each round makes the edges undirected, as CSR, matches nodes with neighbours (matching.h), and merges the
// pairs (coarsen.h). Batches of small graphs take a faster path (small_graphs.h).
#include "cc/graph/graclus.h"

#include "cc/graph/matching.h"
#include "cc/graph/small_graphs.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

Csr Neighbours(const Device& device, const Batch& batch) {
  const int64_t count = batch.edge_count;
  const auto storage = device.Allocate<Pair>(2, count);
  const Pair* const edges = batch.edges.get();
  Pair* const both_ways = storage.get();
  ForEach(
      device, count, TFS_LAMBDA(int64_t e) {
        const int32_t source = edges[e].value, target = edges[e].row;
        both_ways[e] = {source, source == target ? kNone : target};
        both_ways[count + e] = {target, source == target ? kNone : source};
      });
  return CsrOps<Device>::FromPairs(device, both_ways, 2 * count, batch.nodes, batch.nodes);
}

template <typename T>
Array<int32_t> Leaders(const Device& device, const Batch& batch, Positions<T> positions, uint32_t seed) {
  const Csr neighbours = Neighbours(device, batch);
  const auto storage = device.Allocate<int32_t>(batch.nodes);
  int32_t* const leaders = storage.get();
  ForEach(device, batch.nodes, TFS_LAMBDA(int64_t node) { leaders[node] = kNone; });
  Match(device, Matching<T>{positions, batch.graphs, batch.first_node.get(), batch.graph_of.get(),
                            neighbours.begin.get(), neighbours.values.get(), seed, leaders});
  return storage;
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
Coarse<T> Graclus(const Device& device, const Batch& batch, Positions<T> positions, int64_t rounds,
                  const int64_t* seed) {
  if (batch.max_graph_nodes <= kSmallGraphNodes) {
    return GraclusOfSmallGraphs(device, batch, positions, rounds, seed);
  }
  const uint32_t order = Fetch(device, seed);
  Coarse<T> level{batch, nullptr, nullptr};
  // Once no edge is left, further rounds change nothing.
  for (int64_t round = 0; round < rounds && (round == 0 || level.batch.edge_count > 0); ++round) {
    const Positions<T> current{round ? level.positions.get() : positions.values, level.batch.nodes,
                               positions.axes};
    const auto leaders = Leaders(device, level.batch, current, order);
    level = Coarsening<Device, T>::Merge(device, level.batch, leaders.get(), positions, level.cluster.get());
  }
  return level;
}

template Coarse<float> Graclus(const Device&, const Batch&, Positions<float>, int64_t, const int64_t*);
template Coarse<double> Graclus(const Device&, const Batch&, Positions<double>, int64_t, const int64_t*);

}  // namespace tf_spline::graph
