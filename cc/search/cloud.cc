#include <cmath>

#include "cc/runtime/target.h"
#include "cc/search/tree.h"

namespace tf_spline::search {

// The square of a difference leaves room for a sum over 80 million axes in float, and 40 million in double.
template <typename T>
constexpr T kMaxCoordinate = sizeof(T) == 4 ? 1e15 : 1e150;

template <typename Device, typename T>
Cloud<T> CheckedCloud(const Device& device, graph::Positions<T> positions, graph::Indices node_counts) {
  const Cloud<T> cloud{positions, graph::CheckedBatch(device, positions, {}, node_counts)};
  const T limit = kMaxCoordinate<T>;
  const auto is_too_large = TFS_LAMBDA(int64_t i) { return std::abs(positions.values[i]) > limit; };
  if (const int64_t i = FindFirst(device, positions.nodes * positions.axes, is_too_large); i >= 0) {
    Refuse("`positions` must be at most ", limit, " in magnitude. Received positions[", i / positions.axes,
           ", ", i % positions.axes, "] = ", Fetch(device, positions.values + i), ".");
  }
  return cloud;
}

template Cloud<float> CheckedCloud(const Device&, graph::Positions<float>, graph::Indices);
template Cloud<double> CheckedCloud(const Device&, graph::Positions<double>, graph::Indices);

}  // namespace tf_spline::search
