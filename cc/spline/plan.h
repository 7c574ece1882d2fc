// What the convolutions on one graph share: its validated edges, and a cache of their sorted forms.
//
// Sorting is lazy. By the time a convolution asks for it, it has compared the largest ids with its features.
// So out-of-range ids allocate nothing, and inference never sorts for the backward pass.
#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "cc/spline/basis.h"

namespace tf_spline::spline {

// What can be derived from a plan's edges.
enum class CacheKey { kByTarget, kBySource, kMeanScale, kDenseBasis, kForward, kBackward };

enum class Aggregation { kSum, kMean, kMax };

template <typename T>
class Plan {
 public:
  // The pseudo-coordinates must outlive the plan.
  Pseudo<T> pseudo;
  Array<int32_t> source, target;
  int64_t largest_source, largest_target;  // -1 without edges
  bool sources_sorted, targets_sorted;

  // Memoises make() by the other arguments.
  template <typename Make>
  auto Cached(CacheKey key, Aggregation aggregation, int64_t rows, Make make) const {
    using Value = typename decltype(make())::element_type;
    const std::lock_guard lock(mutex_);
    auto& value = cache_[{key, aggregation, rows}];
    if (!value) value = make();
    return std::static_pointer_cast<const Value>(value);
  }

 private:
  mutable std::recursive_mutex mutex_;
  mutable std::map<std::tuple<CacheKey, Aggregation, int64_t>, std::shared_ptr<const void>> cache_;
};

// `edges` is [pseudo.edges, 2].
template <typename Device, typename T, typename Index>
std::shared_ptr<const Plan<T>> MakePlan(const Device& device, const Index* edges, const Pseudo<T>& pseudo);

// Rejects the first edge that has an end outside these counts.
template <typename Device, typename T>
void CheckNodeCounts(const Device& device, const Plan<T>& plan, int64_t sources, int64_t targets);

}  // namespace tf_spline::spline
