#include "cc/search/farthest.h"

#include "cc/search/sampling.h"

namespace tf_spline::search {
inline namespace TFS_TARGET {

// Checks the counts, and returns their prefix sum.
inline Array<int64_t> FirstSamples(const Device& device, const graph::Batch& batch, const int64_t* counts) {
  const auto storage = device.Allocate<int64_t>(batch.graphs + 1);
  int64_t* const first_sample = storage.get();
  const int64_t* const first_node = batch.first_node.get();
  const int64_t bad = FindFirst(
      device, batch.graphs, TFS_LAMBDA(int64_t graph) {
        const int64_t nodes = first_node[graph + 1] - first_node[graph];
        first_sample[graph] = counts[graph];
        return counts[graph] < Min<int64_t>(nodes, 1) || counts[graph] > nodes;
      });
  if (bad >= 0) {
    Refuse(
        "A graph's sample count must be from 1 to its node count, or 0 if it is empty. Received "
        "sample_counts[",
        bad, "] = ", Fetch(device, counts + bad), ".");
  }
  graph::CsrOps<Device>::PrefixSum(device, first_sample, batch.graphs);
  return storage;
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void SampleFarthest(const Device& device, const Cloud<T>& cloud, const int64_t* sample_counts,
                    const std::function<int32_t*(int64_t samples)>& allocate, int32_t* cluster) {
  const graph::Batch& batch = cloud.batch;
  const Array<int64_t> first_sample = FirstSamples(device, batch, sample_counts);
  int32_t* const samples = allocate(Fetch(device, first_sample.get() + batch.graphs));
  if (batch.nodes == 0) return;

  const ForestStorage<T> trees = BuildForest(device, cloud);
  const Forest<T> forest = trees.forest;
  const int64_t axes = cloud.positions.axes;
  const auto centroid_storage = device.template Allocate<T>(batch.graphs, axes);
  const auto place_storage = device.template Allocate<int32_t>(batch.nodes);
  T* const centroids = centroid_storage.get();
  int32_t* const places = place_storage.get();
  const T* const positions = cloud.positions.values;
  const int32_t* const graph_of = batch.graph_of.get();
  const auto find_centroid = TFS_LAMBDA(int64_t i) {  // summed in order, so that all devices round alike
    const int64_t graph = i / axes, first = forest.first_node[graph], end = forest.first_node[graph + 1];
    double sum = 0;
    for (int64_t point = first; point < end; ++point) sum += positions[point * axes + i % axes];
    centroids[i] = sum / Max<int64_t>(end - first, 1);
  };
  const auto find_place = TFS_LAMBDA(int64_t i) {
    places[forest.all.ids[i]] = i - forest.first_node[graph_of[i]];
  };
  ForEachFused(device, Each{batch.graphs * axes, find_centroid}, Each{batch.nodes, find_place});
  SampleEachGraph(device,
                  Sampling<T>{forest, positions, centroids, places, first_sample.get(), samples, cluster});
}

template void SampleFarthest(const Device&, const Cloud<float>&, const int64_t*,
                             const std::function<int32_t*(int64_t)>&, int32_t*);
template void SampleFarthest(const Device&, const Cloud<double>&, const int64_t*,
                             const std::function<int32_t*(int64_t)>&, int32_t*);

}  // namespace tf_spline::search
