// A thread samples a graph. Each sample descends the tree to the buckets that it reaches, updates those a
// vector at a time, and passes their farthest points back up.
#include "cc/search/sampling.h"

namespace tf_spline::search {
inline namespace TFS_TARGET {

template <typename T>
class Sampler {
 public:
  explicit Sampler(const Tree<T>& tree)
      : tree_(tree),
        distances_(RoundUpToVectors<T>(tree.size), kTaken),
        cluster_(distances_.size()),
        ids_(distances_.size()),
        farthest_(2 * CeilDiv(tree.size, kLeafSize)) {
    std::copy_n(tree.ids, tree.size, ids_.begin());
  }

  int32_t Add(const Sample<T>& sample) {
    if (sample.is_first) std::fill_n(distances_.begin(), tree_.size, kInfinity<T>);
    if (sample.place >= 0) distances_[sample.place] = kTaken, cluster_[sample.place] = sample.number;
    return Update(tree_.Root(), sample).id;
  }

  void WriteCluster(int32_t* cluster) const {
    for (int64_t i = 0; i < tree_.size; ++i) cluster[tree_.ids[i]] = cluster_[i];
  }

 private:
  // Scanning this many points takes about as long as descending one more level.
  static constexpr int kBucketSize = 8 * kLanes<T>;

  Farthest<T> Update(Node node, const Sample<T>& sample) {
    Farthest<T>& farthest = farthest_[node.Index()];
    if (!sample.Reaches(tree_, node, farthest)) return farthest;
    if (node.Size() <= kBucketSize) return farthest = UpdateBucket(node, sample);
    return farthest = Update(node.Left(), sample).Or(Update(node.Right(), sample));
  }

  Farthest<T> UpdateBucket(Node bucket, const Sample<T>& sample) {
    Lanes<T> highest = Splat<T>(kTaken);
    for (int64_t i = bucket.begin; i < bucket.end; i += kLanes<T>) {
      const Lanes<T> to_sample = sample.Distances(tree_, i), before = Load(&distances_[i]);
      Store(&cluster_[i], to_sample < before ? Splat<Id<T>>(sample.number) : Load(&cluster_[i]));
      Store(&distances_[i], Min(before, to_sample));
      highest = Max(highest, Min(before, to_sample));
    }
    const T distance = -LowestLane(-highest);
    Ids<T> ids = Splat<Id<T>>(kMaxInt32);
    for (int64_t i = bucket.begin; i < bucket.end; i += kLanes<T>) {
      ids = Load(&distances_[i]) == distance ? Min(ids, Load(&ids_[i])) : ids;
    }
    return {distance, int32_t(LowestLane(ids))};
  }

  const Tree<T> tree_;
  std::vector<T> distances_;  // these three in the tree's order, and padded to whole vectors
  std::vector<Id<T>> cluster_, ids_;
  std::vector<Farthest<T>> farthest_;  // of each node
};

}  // namespace TFS_TARGET

template <typename Device, typename T>
void SampleEachGraph(const Device& device, const Sampling<T>& sampling) {
  device.ParallelFor(sampling.forest.graphs, [&](int64_t graph, int) {
    if (sampling.forest[graph].size == 0) return;
    Sampler<T> sampler(sampling.forest[graph]);
    SampleGraph(sampling, graph, true, [&](const Sample<T>& sample) { return sampler.Add(sample); });
    sampler.WriteCluster(sampling.cluster);
  });
}

template void SampleEachGraph(const Device&, const Sampling<float>&);
template void SampleEachGraph(const Device&, const Sampling<double>&);

}  // namespace tf_spline::search
