// Graclus for a batch of small graphs. A thread takes a graph through all its rounds, with the edges as an
// adjacency matrix of bitsets, which stays in cache.
#include <cstring>
#include <numeric>

#include "cc/graph/matching.h"
#include "cc/graph/small_graphs.h"

namespace tf_spline::graph {
namespace {

// One graph's part of the batch's arrays, with node ids local to it. It shrinks in place.
template <typename T>
struct SmallGraph {
  Positions<T> finest;
  int32_t* cluster;  // of each of the finest nodes
  T* positions;
  NodeSet* sources;  // of each node
  int nodes;

  int64_t Edges() const {
    return std::accumulate(sources, sources + nodes, 0,
                           [](int sum, NodeSet set) { return sum + set.Size(); });
  }

  void Run(int64_t rounds, uint32_t seed) {
    std::iota(cluster, cluster + nodes, 0);
    std::copy_n(finest.values, nodes * finest.axes, positions);
    for (int node = 0; node < nodes; ++node) sources[node].Remove(node);
    for (int32_t leaders[kSmallGraphNodes]; rounds > 0 && Edges() > 0; --rounds) {
      Match(seed, leaders);
      Merge(leaders);
    }
  }

  void Match(uint32_t seed, int32_t* leaders) const {
    NodeSet neighbours[kSmallGraphNodes], free{};
    std::copy_n(sources, nodes, neighbours);
    for (int node = 0; node < nodes; ++node)
      sources[node].ForEachNode([&](int source) { neighbours[source].Add(node); });
    int32_t degrees[kSmallGraphNodes];
    uint32_t ranks[kSmallGraphNodes];
    for (int node = 0; node < nodes; ++node) {
      degrees[node] = neighbours[node].Size();
      ranks[node] = RankOf(node, seed), free.Add(node);
    }
    uint8_t visits[kSmallGraphNodes];
    for (int node = 0; node < nodes; ++node) {  // unlike a sort, this counting is vectorised
      int earlier = 0;
      for (int other = 0; other < nodes; ++other) earlier += ranks[other] < ranks[node];
      visits[earlier] = node;
    }
    const Positions<T> current{positions, nodes, finest.axes};
    for (int i = 0; i < nodes; ++i) {
      const int node = visits[i];
      if (!free.Has(node)) continue;
      Heaviest partner{node};
      neighbours[node].Intersection(free).ForEachNode([&](int other) {
        partner.Update(other, EdgeWeight(current, node, other, degrees[node], degrees[other]));
      });
      leaders[node] = leaders[partner.node] = Min(node, partner.node);
      free.Remove(node), free.Remove(partner.node);
    }
  }

  void Merge(const int32_t* leaders) {
    int32_t number[kSmallGraphNodes], clusters = 0;
    for (int node = 0; node < nodes; ++node) {
      number[node] = clusters, clusters += leaders[node] == node;
      number[node] = number[leaders[node]];
    }
    NodeSet joined[kSmallGraphNodes] = {};
    for (int node = 0; node < nodes; ++node) joined[number[node]].AddAll(sources[node]);
    nodes = clusters;
    for (int node = 0; node < nodes; ++node) {
      NodeSet renumbered{};
      joined[node].ForEachNode([&](int source) { renumbered.Add(number[source]); });
      renumbered.Remove(node), sources[node] = renumbered;
    }

    int sizes[kSmallGraphNodes] = {};
    for (int i = 0; i < finest.nodes; ++i) {
      cluster[i] = number[cluster[i]];
      ++sizes[cluster[i]];
    }
    for (int64_t axis = 0; axis < finest.axes; ++axis) {
      double sums[kSmallGraphNodes] = {};
      for (int i = 0; i < finest.nodes; ++i) sums[cluster[i]] += finest.values[i * finest.axes + axis];
      for (int node = 0; node < nodes; ++node)
        positions[node * finest.axes + axis] = sums[node] / sizes[node];
    }
  }
};

}  // namespace

template <typename Device, typename T>
Coarse<T> GraclusOfSmallGraphs(const Device& device, const Batch& batch, Positions<T> positions,
                               int64_t rounds, const int64_t* seed) {
  const int64_t axes = positions.axes;
  const int64_t* const first_node = batch.first_node.get();
  const int32_t* const graph_of = batch.graph_of.get();
  const Pair* const edges = batch.edges.get();
  std::vector<NodeSet> sources(batch.nodes);
  for (int64_t e = 0, count = batch.edge_count; e < count; ++e) {
    sources[edges[e].row].Add(edges[e].value - first_node[graph_of[edges[e].row]]);
  }

  Coarse<T> coarse{
      {batch.graphs, 0, 0, device.template Allocate<int64_t>(batch.graphs + 1), nullptr, nullptr},
      device.template Allocate<T>(batch.nodes, axes),
      device.template Allocate<int32_t>(batch.nodes)};
  std::vector<SmallGraph<T>> graphs(batch.graphs);
  constexpr int64_t kGraphsPerTask = 8;
  ForRanges(device, batch.graphs, kGraphsPerTask, [&](int64_t g, int64_t end, int) {
    for (; g < end; ++g) {
      const int64_t first = first_node[g], nodes = first_node[g + 1] - first;
      graphs[g] = {{positions.values + first * axes, nodes, axes},
                   coarse.cluster.get() + first,
                   coarse.positions.get() + first * axes,
                   sources.data() + first,
                   int(nodes)};
      graphs[g].Run(rounds, *seed);
    }
  });

  Batch& joined = coarse.batch;
  for (const SmallGraph<T>& graph : graphs) joined.edge_count += graph.Edges();
  joined.edges = device.template Allocate<Pair>(joined.edge_count);
  Pair* next = joined.edges.get();
  for (int64_t g = 0; g < batch.graphs; ++g) {
    const SmallGraph<T>& graph = graphs[g];
    const int32_t first = joined.nodes;
    joined.first_node[g] = first;
    for (int i = 0; i < graph.finest.nodes; ++i) graph.cluster[i] += first;
    std::memmove(coarse.positions.get() + first * axes, graph.positions, graph.nodes * axes * sizeof(T));
    for (int node = 0; node < graph.nodes; ++node) {
      graph.sources[node].ForEachNode([&](int source) { *next++ = {first + source, first + node}; });
    }
    joined.nodes += graph.nodes;
  }
  joined.first_node[batch.graphs] = joined.nodes;
  return coarse;
}

template Coarse<float> GraclusOfSmallGraphs(const Device&, const Batch&, Positions<float>, int64_t,
                                            const int64_t*);
template Coarse<double> GraclusOfSmallGraphs(const Device&, const Batch&, Positions<double>, int64_t,
                                             const int64_t*);

}  // namespace tf_spline::graph
