#include "cc/graph/pool.h"

#include "cc/runtime/group_maxima.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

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
  // Listing the members takes memory for each cluster, which an empty output does not bound.
  if (width.signals == 0 || width.channels == 0) return CheckRange(device, clusters);
  const Rows members = Members(device, clusters);
  const Groups<int64_t> groups{members.begin.get(), members.values.get(), clusters.count, clusters.nodes};
  GroupMaxima(device, groups, width.signals, width.channels, x, out, winners);
}

template <typename Device, typename T>
void Pool<Device, T>::MaximumGradient(const Device& device, Clusters clusters, Width width,
                                      const int32_t* winners, const T* out_grad, T* x_grad) {
  CheckRange(device, clusters);
  GroupMaximaGradient(device, clusters.of_node, clusters.count, clusters.nodes, width.signals, width.channels,
                      winners, out_grad, x_grad);
}

template struct Pool<Device, float>;
template struct Pool<Device, double>;

}  // namespace tf_spline::graph
