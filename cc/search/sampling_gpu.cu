// A block samples a graph, whose tree is cut into about sqrt(n) buckets. For each sample, every thread tests
// its own buckets, and its warp updates those that the sample reaches. A reduction over the block finds the
// next. A bucket or a point always belongs to the same thread, so only that reduction needs a barrier.
#include "cc/search/sampling.h"

namespace tf_spline::search {
inline namespace TFS_TARGET {

constexpr int kSamplingWarps = 8, kSamplingThreads = kSamplingWarps * kWarpSize;

template <typename T>
__device__ Farthest<T> FarthestInWarp(Farthest<T> own) {
  for (int lanes = kWarpSize / 2; lanes > 0; lanes /= 2) {
    own = own.Or(
        {__shfl_xor_sync(kFullWarpMask, own.distance, lanes), __shfl_xor_sync(kFullWarpMask, own.id, lanes)});
  }
  return own;
}

template <typename T>
struct Buckets {
  Tree<T> tree;
  int64_t span;
  T* distances;           // of each point, in the tree's order
  Farthest<T>* farthest;  // of each bucket
  int32_t* cluster;

  // Called by a whole warp.
  __device__ Farthest<T> Update(Node bucket, const Sample<T>& sample) const {
    Farthest<T> own{kTaken, kMaxInt32};
    for (int64_t first = bucket.begin, i = first + threadIdx.x % kWarpSize; i < bucket.end;
         first += kWarpSize, i += kWarpSize) {
      const T distance = i == sample.place ? kTaken : sample.Distances(tree, first);
      if (sample.is_first || distance < distances[i])
        distances[i] = distance, cluster[tree.ids[i]] = sample.number;
      own = own.Or({distances[i], tree.ids[i]});
    }
    return FarthestInWarp(own);
  }

  // Returns the farthest point of the warp's buckets. The warps take turns, so that they share a
  // neighbourhood.
  __device__ Farthest<T> UpdateAll(const Sample<T>& sample) const {
    const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
    Farthest<T> own{kTaken, kMaxInt32};
    for (int64_t first = warp; first * span < tree.size; first += kSamplingThreads) {
      const auto bucket_of = [&](int owner) { return first + owner * kSamplingWarps; };
      const Node bucket = tree.Block(bucket_of(lane), span);
      const bool is_reached = bucket.Size() > 0 && sample.Reaches(tree, bucket, farthest[bucket_of(lane)]);
      for (unsigned reached = Ballot(is_reached); reached; reached &= reached - 1) {
        const int owner = LowestBit(reached);
        const Farthest<T> updated = Update(tree.Block(bucket_of(owner), span), sample);
        if (lane == owner) farthest[bucket_of(lane)] = updated;
      }
      if (bucket.Size() > 0) own = own.Or(farthest[bucket_of(lane)]);
    }
    return FarthestInWarp(own);
  }
};

template <typename T>
__global__ void __launch_bounds__(kSamplingThreads)
    SampleKernel(Sampling<T> sampling, T* distances, Farthest<T>* farthest) {
  __shared__ Farthest<T> of_warps[2][kSamplingWarps];  // Samples alternate between the two rows.
  const Forest<T>& forest = sampling.forest;
  const int64_t graph = blockIdx.x;
  const Tree<T> tree = forest[graph];
  if (tree.size == 0) return;
  int64_t span = kWarpSize;
  while (kSamplingWarps * span * span < tree.size) span *= 2;
  const Buckets<T> buckets{tree, span, distances + forest.first_node[graph],
                           farthest + forest.FirstBlock(graph, kWarpSize), sampling.cluster};
  int row = 0;
  SampleGraph(sampling, graph, threadIdx.x == 0, [&](const Sample<T>& sample) {
    Farthest<T> found = buckets.UpdateAll(sample);
    row ^= 1;
    if (threadIdx.x % kWarpSize == 0) of_warps[row][threadIdx.x / kWarpSize] = found;
    __syncthreads();
    for (int warp = 0; warp < kSamplingWarps; ++warp) found = found.Or(of_warps[row][warp]);
    return found.id;
  });
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void SampleEachGraph(const Device& device, const Sampling<T>& sampling) {
  const Forest<T>& forest = sampling.forest;
  const auto distances = device.template Allocate<T>(forest.all.size);
  const auto farthest = device.template Allocate<Farthest<T>>(forest.Blocks(kWarpSize));
  Launch(device, forest.graphs, kSamplingThreads, SampleKernel<T>, sampling, distances.get(), farthest.get());
}

template void SampleEachGraph(const Device&, const Sampling<float>&);
template void SampleEachGraph(const Device&, const Sampling<double>&);

}  // namespace tf_spline::search
