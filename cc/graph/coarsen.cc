// A prefix sum over the leaders numbers the clusters. The edges are mapped to those numbers, and converting
// them to CSR sorts them and removes duplicates and self-loops. A cluster's position is the mean of its
// nodes'.
#include "cc/graph/coarsen.h"

#include "cc/graph/pool.h"
#include "cc/graph/small_graphs.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

// Fills in the edges of `coarse`. A node's cluster is number[leaders[node]].
void MergeEdges(const Device& device, const Batch& fine, const int32_t* leaders, const int64_t* number,
                Batch& coarse) {
  const auto storage = device.Allocate<Pair>(fine.edge_count);
  const Pair* const edges = fine.edges.get();
  Pair* const moved = storage.get();
  ForEach(
      device, fine.edge_count, TFS_LAMBDA(int64_t e) {
        const int32_t source = number[leaders[edges[e].value]], target = number[leaders[edges[e].row]];
        moved[e] = {source, source == target ? kNone : target};
      });
  const Csr sources = CsrOps<Device>::FromPairs(device, moved, fine.edge_count, coarse.nodes, coarse.nodes);
  const int64_t* const begin = sources.begin.get();
  const int32_t* const values = sources.values.get();
  const int64_t targets = coarse.nodes, count = Fetch(device, begin + targets);
  coarse.edge_count = count, coarse.edges = device.Allocate<Pair>(count);
  Pair* const merged = coarse.edges.get();
  constexpr int64_t kRun = kOnGpu ? 1 : 1024;  // the edges that share a search for their first target
  ForEach(
      device, CeilDiv(count, kRun),
      TFS_LAMBDA(int64_t run) {
        const int64_t first = run * kRun, end = Min(first + kRun, count);
        for (int64_t e = first, target = LowerBound(begin + 1, targets, first + 1); e < end; ++target) {
          for (; e < Min(begin[target + 1], end); ++e) merged[e] = {values[e], int32_t(target)};
        }
      },
      kRun);
}

void CheckLeaders(const Device& device, const Batch& batch, const int32_t* leaders) {
  const int64_t nodes = batch.nodes;
  const int32_t* const graph_of = batch.graph_of.get();
  const int64_t node = FindFirst(
      device, nodes, TFS_LAMBDA(int64_t i) {
        const int32_t leader = leaders[i];
        return leader < 0 || leader >= nodes || leaders[leader] != leader || graph_of[leader] != graph_of[i];
      });
  if (node < 0) return;
  Refuse("A node's leader must be a node of the same graph that leads itself. Received leaders[", node,
         "] = ", Fetch(device, leaders + node), ".");
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
Coarse<T> Coarsening<Device, T>::CheckAndMerge(const Device& device, const Batch& batch,
                                               const int32_t* leaders, Positions<T> positions) {
  CheckLeaders(device, batch, leaders);
  if constexpr (kOnGpu) {
    if (batch.max_graph_nodes <= kSmallGraphNodes) return MergeSmallGraphs(device, batch, positions, leaders);
  }
  return Merge(device, batch, leaders, positions);
}

template <typename Device, typename T>
Coarse<T> Coarsening<Device, T>::Merge(const Device& device, const Batch& batch, const int32_t* leaders,
                                       Positions<T> finest, const int32_t* earlier) {
  const auto numbers = device.template Allocate<int64_t>(batch.nodes + 1);
  int64_t* const number = numbers.get();
  ForEach(device, batch.nodes, TFS_LAMBDA(int64_t node) { number[node] = leaders[node] == node; });
  CsrOps<Device>::PrefixSum(device, number, batch.nodes);
  const int64_t clusters = Fetch(device, number + batch.nodes);

  Coarse<T> coarse{{batch.graphs, clusters, 0, device.template Allocate<int64_t>(batch.graphs + 1),
                    device.template Allocate<int32_t>(clusters), nullptr},
                   device.template Allocate<T>(clusters, finest.axes),
                   device.template Allocate<int32_t>(finest.nodes)};
  const int64_t* const first_node = batch.first_node.get();
  const int32_t* const graph_of = batch.graph_of.get();
  int64_t* const first_cluster = coarse.batch.first_node.get();
  int32_t *const graph_of_cluster = coarse.batch.graph_of.get(), *const cluster = coarse.cluster.get();
  const auto of_graph = TFS_LAMBDA(int64_t g) { first_cluster[g] = number[first_node[g]]; };
  const auto of_leader = TFS_LAMBDA(int64_t node) {
    if (leaders[node] == node) graph_of_cluster[number[node]] = graph_of[node];
  };
  const auto of_finest = TFS_LAMBDA(int64_t i) { cluster[i] = number[leaders[earlier ? earlier[i] : i]]; };
  ForEachFused(device, Each{batch.graphs + 1, of_graph}, Each{batch.nodes, of_leader},
               Each{finest.nodes, of_finest});
  MergeEdges(device, batch, leaders, number, coarse.batch);
  Pool<Device, T>::Mean(device, {cluster, finest.nodes, clusters}, finest, coarse.positions.get());
  return coarse;
}

template <typename Device, typename T>
void Coarsening<Device, T>::Write(const Device& device, const Coarse<T>& coarse, Positions<T> finest,
                                  CoarseOutputs<T> out) {
  const Batch& batch = coarse.batch;
  const Pair* const edges = batch.edges.get();
  const T* const positions = coarse.positions.get();
  const int64_t* const first_node = batch.first_node.get();
  const int32_t* const cluster = coarse.cluster.get();
  const auto write_edge = TFS_LAMBDA(int64_t e) {
    out.edges[2 * e] = edges[e].value, out.edges[2 * e + 1] = edges[e].row;
  };
  const auto write_position = TFS_LAMBDA(int64_t i) { out.positions[i] = positions[i]; };
  const auto write_count = TFS_LAMBDA(int64_t g) { out.node_counts[g] = first_node[g + 1] - first_node[g]; };
  const auto write_cluster = TFS_LAMBDA(int64_t node) { out.cluster[node] = cluster[node]; };
  ForEachFused(device, Each{batch.edge_count, write_edge}, Each{batch.nodes * finest.axes, write_position},
               Each{batch.graphs, write_count}, Each{finest.nodes, write_cluster});
}

template struct Coarsening<Device, float>;
template struct Coarsening<Device, double>;

}  // namespace tf_spline::graph
