#include "cc/graph/pool.h"

#include "cc/runtime/target.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

// How many threads share a row of channels: a warp, or one whose loop is vectorised.
constexpr int kLanes = std::is_same_v<Device, Gpu> ? 32 : 1;

void CheckRange(const Device& device, Clusters clusters) {
  const int64_t node = FindFirst(
      device, clusters.nodes,
      TFS_LAMBDA(int64_t i) { return clusters.of_node[i] < 0 || clusters.of_node[i] >= clusters.count; });
  if (node < 0) return;
  Refuse("`cluster` must be in [0, ", clusters.count, "). Received cluster[", node,
         "] = ", Fetch(device, clusters.of_node + node), ".");
}

Rows Members(const Device& device, Clusters clusters) {
  CheckRange(device, clusters);
  const auto storage = device.Allocate<Pair>(clusters.nodes);
  Pair* const pairs = storage.get();
  ForEach(
      device, clusters.nodes,
      TFS_LAMBDA(int64_t node) { pairs[node] = {int32_t(node), clusters.of_node[node]}; });
  return Tables<Device>::Group(device, pairs, clusters.nodes, clusters.count, clusters.nodes);
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void Pool<Device, T>::Mean(const Device& device, Clusters clusters, Positions<T> positions, T* out) {
  const Rows members = Members(device, clusters);
  const int64_t* const begin = members.begin.get();
  const int32_t* const nodes = members.values.get();
  ForEach(
      device, clusters.count, positions.axes, TFS_LAMBDA(int64_t cluster, int64_t axis) {
        double sum = 0;
        for (int64_t i = begin[cluster]; i < begin[cluster + 1]; ++i) {
          sum += positions.values[nodes[i] * positions.axes + axis];
        }
        out[cluster * positions.axes + axis] = sum / (begin[cluster + 1] - begin[cluster]);
      });
}

template <typename Device, typename T>
void Pool<Device, T>::Maximum(const Device& device, Clusters clusters, Width width, const T* x, T* out,
                              int32_t* winners) {
  const Rows members = Members(device, clusters);
  const int64_t* const begin = members.begin.get();
  const int32_t* const nodes = members.values.get();
  const int64_t channels = width.channels;
  ForEach(
      device, channels ? width.signals * clusters.count : 0, kLanes, TFS_LAMBDA(int64_t row, int64_t lane) {
        const int64_t first = begin[row % clusters.count], last = begin[row % clusters.count + 1];
        const T* const signal = x + row / clusters.count * clusters.nodes * channels;
        T* const most = out + row * channels;
        int32_t* const winner = winners + row * channels;
        for (int64_t c = lane; c < channels; c += kLanes) most[c] = 0, winner[c] = kNone;
        for (int64_t i = first; i < last; ++i) {
          const int32_t node = nodes[i];
          for (int64_t c = lane; c < channels; c += kLanes) {
            const T value = signal[node * channels + c], best = most[c];
            const int32_t holder = winner[c];
            const bool wins = (holder == kNone) | (value > best) | (value != value);
            most[c] = wins ? value : best, winner[c] = wins ? node : holder;
          }
        }
      });
}

template <typename Device, typename T>
void Pool<Device, T>::MaximumGradient(const Device& device, Clusters clusters, Width width,
                                      const int32_t* winners, const T* out_grad, T* x_grad) {
  CheckRange(device, clusters);
  const int64_t channels = width.channels;
  ForEach(
      device, channels ? width.signals * clusters.nodes : 0, kLanes, TFS_LAMBDA(int64_t row, int64_t lane) {
        const int32_t node = row % clusters.nodes;
        const int64_t from = (row / clusters.nodes * clusters.count + clusters.of_node[node]) * channels;
        for (int64_t c = lane; c < channels; c += kLanes) {
          const T gradient = out_grad[from + c];
          x_grad[row * channels + c] = winners[from + c] == node ? gradient : 0;
        }
      });
}

template struct Pool<Device, float>;
template struct Pool<Device, double>;

}  // namespace tf_spline::graph
