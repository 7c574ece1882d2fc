// Both the points and the queries get a k-d tree. The queries' tree only groups them into packets (packet.h).
// If a radius or a time axis leaves the numbers of neighbours open, a first search counts them. The second
// writes each query's edges straight to their place, so memory grows with the edges found and not with `k`.
#include "cc/search/neighbors.h"

#include "cc/search/collectors.h"
#include "cc/search/packet.h"

namespace tf_spline::search {
inline namespace TFS_TARGET {

using Total = unsigned long long;  // as CUDA's atomics take it

// Returns the total before the addition.
TFS_LANES Total AtomicAdd(Total* total, Total count) {
#ifdef __CUDACC__
  return atomicAdd(total, count);
#else
  return __atomic_fetch_add(total, count, __ATOMIC_RELAXED);
#endif
}

// A packet, and the rows of its queries.
template <typename T>
struct Task {
  Packet<T> packet;
  const int32_t* rows;
  int size;  // how many lanes hold a query
};

template <typename T>
struct Search {
  Forest<T> points, queries;
  bool is_bipartite;
  Neighborhood<T> rule;
  int64_t* first_edge;  // [queries + 1]; the numbers of edges until their prefix sum is taken

  int64_t Threads() const { return queries.Blocks(kLanes<T>) * kThreadsPerPacket; }
  int64_t CostPerThread() const { return 64 * kLanes<T> * points.all.axes; }  // at least, in values read

  TFS_LANES Task<T> TaskOf(int64_t thread) const {
    const int64_t block = thread / kThreadsPerPacket, graph = queries.GraphOfBlock(block, kLanes<T>);
    const Tree<T> own = queries[graph];
    const Node node = own.Block(block - queries.FirstBlock(graph, kLanes<T>), kLanes<T>);
    const int32_t* const rows = own.ids + node.begin;
    Ids<T> own_ids{};
    ForLanes(kLanes<T>, [&](int lane) { At(own_ids, lane) = is_bipartite ? -1 : rows[lane]; });
    return {{points[graph], own.planes + node.begin, own.stride, own_ids, rule.time_axis}, rows, node.Size()};
  }

  // How far each lane looks. The bound is finite, so that it excludes what a query must not choose.
  template <typename Predicate>
  TFS_LANES Lanes<T> Bounds(Predicate is_active) const {
    const T bound = Min(rule.max_squared_distance, std::numeric_limits<T>::max());
    Lanes<T> bounds{};
    ForLanes(kLanes<T>, [&](int lane) { At(bounds, lane) = is_active(lane) ? bound : -1; });
    return bounds;
  }

  // Once the `total` is past the limit, the call will be refused, and so the remaining packets count nothing.
  TFS_LANES void Count(const Task<T>& task, Total* total) const {
    const bool is_open = AtomicAdd(total, 0) <= kMaxEdges && task.packet.tree.size > 0;
    Counter<T> counter{Bounds([&](int lane) { return is_open && lane < task.size; }), Id<T>(rule.k)};
    task.packet.Search(counter);
    Total found = 0;
    ForLanes(kLanes<T>, [&](int lane) {
      if (lane < task.size) found += first_edge[task.rows[lane]] = At(counter.counts, lane);
    });
    AtomicAdd(total, found);
  }

  TFS_LANES void Collect(const Task<T>& task, Candidate<T>* heap_entries, graph::Pair* edges) const {
    Ids<T> firsts{}, counts{};
    ForLanes(kLanes<T>, [&](int lane) {
      if (lane >= task.size) return;
      const int64_t* const range = first_edge + task.rows[lane];
      At(firsts, lane) = range[0], At(counts, lane) = range[1] - range[0];
    });
    const int32_t length = -LowestLane(-counts);
    if (length == 0) return;
    const Lanes<T> bounds = Bounds([&](int lane) { return At(counts, lane) > 0; });
    const auto write = [&](int lane, auto source) {
      graph::Pair* const own = edges + int32_t(At(firsts, lane));
      const int32_t count = At(counts, lane), row = task.rows[lane];
      for (int32_t i = 0; i < count; ++i) own[i] = {int32_t(source(i)), row};
    };
    if (length <= SortedLists<T>::kMaxLength) {
      SortedLists<T> lists(length, bounds);
      task.packet.Search(lists);
      lists.SortIds();
      ForLanes(kLanes<T>, [&](int lane) { write(lane, [&](int32_t i) { return At(lists.ids[i], lane); }); });
    } else {
      const auto heap_of = [&](int lane) {
        return Heap<T>{heap_entries + int32_t(At(firsts, lane)), int32_t(At(counts, lane))};
      };
      Heaps<T, decltype(heap_of)> heaps{heap_of, counts, bounds, Splat<Id<T>>(kNoId)};
      task.packet.Search(heaps);
      ForLanes(kLanes<T>, [&](int lane) {
        heap_of(lane).SortIds();
        write(lane, [&](int32_t i) { return heap_of(lane).entries[i].id; });
      });
    }
  }
};

template <typename T>
void CountEdges(const Device& device, Search<T> search, const int32_t* graph_of_query) {
  if (search.rule.max_squared_distance == kInfinity<T> && search.rule.time_axis < 0) {
    return ForEach(
        device, search.queries.all.size, TFS_LAMBDA(int64_t query) {
          const int64_t others = search.points[graph_of_query[query]].size - !search.is_bipartite;
          search.first_edge[query] = Min(search.rule.k, others);
        });
  }
  const auto storage = device.Allocate<Total>(1);
  Total* const total = storage.get();
  Zero(device, total, 1);
  ForEach(
      device, search.Threads(), TFS_LAMBDA(int64_t thread) { search.Count(search.TaskOf(thread), total); },
      search.CostPerThread());
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void FindNeighbors(const Device& device, const Cloud<T>& points, const Cloud<T>* queries,
                   Neighborhood<T> rule, const std::function<graph::Pair*(int64_t edges)>& allocate) {
  const graph::Batch& targets = (queries ? *queries : points).batch;
  if (points.batch.nodes == 0 || targets.nodes == 0) return void(allocate(0));
  rule.k = Min(rule.k, points.batch.nodes);
  const ForestStorage<T> of_points = BuildForest(device, points);
  const ForestStorage<T> of_queries = queries ? BuildForest(device, *queries) : of_points;
  const auto offsets = device.template Allocate<int64_t>(targets.nodes + 1);
  int64_t* const first_edge = offsets.get();
  const Search<T> search{of_points.forest, of_queries.forest, queries != nullptr, rule, first_edge};

  CountEdges(device, search, targets.graph_of.get());
  graph::CsrOps<Device>::PrefixSum(device, first_edge, targets.nodes);
  const Maxima<2> maxima = ReduceMax<2>(
      device, targets.nodes, TFS_LAMBDA(int64_t query, Maxima<2>& found) {
        found.Update(0, first_edge[query + 1]);
        found.Update(1, first_edge[query + 1] - first_edge[query]);
      });
  const int64_t edge_count = maxima.value[0], max_neighbors = maxima.value[1];
  Require(edge_count <= kMaxEdges, "The edges to these ", targets.nodes,
          " points would go past the limit of 268,435,456. Lower `k`, `radius` or `max_neighbors`.");

  graph::Pair* const edges = allocate(edge_count);
  const bool needs_heaps = max_neighbors > SortedLists<T>::kMaxLength;
  const auto heap_storage = device.template Allocate<Candidate<T>>(needs_heaps ? edge_count : 0);
  Candidate<T>* const heap_entries = heap_storage.get();
  ForEach(
      device, search.Threads(),
      TFS_LAMBDA(int64_t thread) { search.Collect(search.TaskOf(thread), heap_entries, edges); },
      search.CostPerThread());
}

template void FindNeighbors(const Device&, const Cloud<float>&, const Cloud<float>*, Neighborhood<float>,
                            const std::function<graph::Pair*(int64_t)>&);
template void FindNeighbors(const Device&, const Cloud<double>&, const Cloud<double>*, Neighborhood<double>,
                            const std::function<graph::Pair*(int64_t)>&);

}  // namespace tf_spline::search
