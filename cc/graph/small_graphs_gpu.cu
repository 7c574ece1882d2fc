// Graclus and coarsening for a batch of small graphs, in four launches and one synchronisation for all
// rounds:
//
//   1. A thread per edge fills in the graphs' adjacency matrices.
//   2. A block per graph coarsens it in place (small_graph_gpu.h), and counts its nodes and edges.
//   3. A prefix sum of the counts gives each graph's offset in the coarse batch. The host reads the totals.
//   4. A block per graph moves it there.
#include <cub/block/block_scan.cuh>

#include "cc/graph/small_graph_gpu.h"
#include "cc/graph/small_graphs.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

using EdgeScan = cub::BlockScan<int, kSmallGraphNodes, cub::BLOCK_SCAN_WARP_SCANS>;

// The coarse graphs with local node ids, each stored at the offset of its finest nodes in the batch.
template <typename T>
struct InPlace {
  Positions<T> finest;
  const int64_t* first_node;
  NodeSet* sources;
  T* positions;
  int32_t* cluster;
  int32_t* edges_before;               // each node's first edge within its graph
  int64_t *node_counts, *edge_counts;  // the two halves of one array, which then holds its prefix sum
};

// The given `leaders`, or if they are null, rounds of Graclus.
struct Clustering {
  const int32_t* leaders;
  int64_t rounds;
  const int64_t* seed;
};

template <typename T>
__global__ void __launch_bounds__(kSmallGraphNodes) CoarsenKernel(InPlace<T> all, Clustering clustering) {
  __shared__ SharedGraph shared;
  __shared__ EdgeScan::TempStorage scan_storage;
  const int64_t g = blockIdx.x, first = all.first_node[g], axes = all.finest.axes;
  const Positions<T> finest{all.finest.values + first * axes, all.first_node[g + 1] - first, axes};
  SmallGraph<T> graph(shared, finest, all.sources + first, all.positions + first * axes);
  if (clustering.leaders) graph.TakeLeaders(clustering.leaders + first, first), graph.Merge();
  for (int64_t round = 0; round < clustering.rounds && graph.HasEdges(); ++round) {
    graph.Match(*clustering.seed), graph.Merge();
  }

  const int64_t node = first + threadIdx.x;
  int edges_before, edges;
  EdgeScan(scan_storage).ExclusiveSum(graph.HasNode() ? graph.Sources().Size() : 0, edges_before, edges);
  if (graph.HasNode()) all.sources[node] = graph.Sources(), all.edges_before[node] = edges_before;
  if (threadIdx.x < finest.nodes) all.cluster[node] = graph.Cluster();
  if (threadIdx.x == 0) all.node_counts[g] = graph.Nodes(), all.edge_counts[g] = edges;
}

// `edges` and `positions` are the coarse batch's.
template <typename T>
__global__ void CompactKernel(InPlace<T> all, Pair* edges, T* positions) {
  const int64_t g = blockIdx.x, from = all.first_node[g] + threadIdx.x, axes = all.finest.axes;
  const int64_t first = all.node_counts[g], to = first + threadIdx.x;
  if (from < all.first_node[g + 1]) all.cluster[from] += first;
  if (to >= all.node_counts[g + 1]) return;
  for (int64_t axis = 0; axis < axes; ++axis) positions[to * axes + axis] = all.positions[from * axes + axis];
  Pair* next = edges + (all.edge_counts[g] - all.edge_counts[0]) + all.edges_before[from];
  all.sources[from].ForEachNode([&](int source) { *next++ = {int32_t(first + source), int32_t(to)}; });
}

// Each node's sources, without self-loops.
Array<NodeSet> AdjacencyMatrices(const Gpu& device, const Batch& batch) {
  const auto storage = device.Allocate<NodeSet>(batch.nodes);
  NodeSet* const sources = storage.get();
  const Pair* const edges = batch.edges.get();
  const int64_t* const first_node = batch.first_node.get();
  const int32_t* const graph_of = batch.graph_of.get();
  Zero(device, sources, batch.nodes);
  ForEach(
      device, batch.edge_count, TFS_LAMBDA(int64_t e) {
        const int32_t source = edges[e].value, target = edges[e].row;
        if (source != target) sources[target].AtomicAdd(source - first_node[graph_of[target]]);
      });
  return storage;
}

template <typename T>
Coarse<T> CoarsenEach(const Gpu& device, const Batch& batch, Positions<T> finest, Clustering clustering) {
  const int64_t graphs = batch.graphs;
  const auto sources = AdjacencyMatrices(device, batch);
  const auto positions = device.Allocate<T>(batch.nodes, finest.axes);
  const auto cluster = device.Allocate<int32_t>(batch.nodes);
  const auto edges_before = device.Allocate<int32_t>(batch.nodes);
  const auto counts = device.Allocate<int64_t>(2 * graphs + 1);
  const InPlace<T> all{finest,        batch.first_node.get(), sources.get(), positions.get(),
                       cluster.get(), edges_before.get(),     counts.get(),  counts.get() + graphs};
  Launch(device, graphs, kSmallGraphNodes, CoarsenKernel<T>, all, clustering);

  CsrOps<Gpu>::PrefixSum(device, counts.get(), 2 * graphs);
  const std::vector<int64_t> sums = Fetch(device, all.edge_counts, graphs + 1);
  const int64_t nodes = sums.front(), edges = sums.back() - nodes;
  const Coarse<T> coarse{{graphs, nodes, edges, counts, nullptr, device.Allocate<Pair>(edges)},
                         device.Allocate<T>(nodes, finest.axes),
                         cluster};
  Launch(device, graphs, kSmallGraphNodes, CompactKernel<T>, all, coarse.batch.edges.get(),
         coarse.positions.get());
  return coarse;
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
Coarse<T> GraclusOfSmallGraphs(const Device& device, const Batch& batch, Positions<T> positions,
                               int64_t rounds, const int64_t* seed) {
  return CoarsenEach(device, batch, positions, {nullptr, rounds, seed});
}

template <typename T>
Coarse<T> MergeSmallGraphs(const Gpu& device, const Batch& batch, Positions<T> positions,
                           const int32_t* leaders) {
  return CoarsenEach(device, batch, positions, {leaders, 0, nullptr});
}

#define TFS_INSTANTIATE(T)                                                                                  \
  template Coarse<T> GraclusOfSmallGraphs(const Gpu&, const Batch&, Positions<T>, int64_t, const int64_t*); \
  template Coarse<T> MergeSmallGraphs(const Gpu&, const Batch&, Positions<T>, const int32_t*);
TFS_INSTANTIATE(float)
TFS_INSTANTIATE(double)

}  // namespace tf_spline::graph
