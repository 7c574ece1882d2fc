// Lists each cluster's nodes as CSR, and reduces them in a fixed order: the mean by blocked summation in
// double precision, and the maximum, on the CPU, as a segment max.
#include "cc/graph/pool.h"

#include "cc/runtime/segment_max.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

// A cluster's members are added in order, in blocks of this many, and then so are the blocks.
constexpr int64_t kBlockNodes = 1024;

Csr Members(const Device& device, Clusters clusters) {
  const auto storage = device.Allocate<Pair>(clusters.nodes);
  Pair* const pairs = storage.get();
  ForEach(
      device, clusters.nodes, TFS_LAMBDA(int64_t node) {
        pairs[node] = {int32_t(node), clusters.InRange(node) ? clusters.of_node[node] : kNone};
      });
  return CsrOps<Device>::FromPairs(device, pairs, clusters.nodes, clusters.count, clusters.nodes);
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void Pool<Device, T>::CheckRange(const Device& device, Clusters clusters) {
  const int64_t node =
      FindFirst(device, clusters.nodes, TFS_LAMBDA(int64_t i) { return !clusters.InRange(i); });
  if (node < 0) return;
  Refuse("`cluster` must be in [0, ", clusters.count, "). Received cluster[", node,
         "] = ", Fetch(device, clusters.of_node + node), ".");
}

template <typename Device, typename T>
void Pool<Device, T>::Mean(const Device& device, Clusters clusters, Positions<T> positions, T* out) {
  const Csr members = Members(device, clusters);
  const int64_t* const begin = members.begin.get();
  const int32_t* const nodes = members.values.get();
  const int64_t axes = positions.axes;
  const auto block_sum = TFS_LAMBDA(int64_t cluster, int64_t first, int64_t axis) {
    double sum = 0;
    for (int64_t i = first; i < Min(first + kBlockNodes, begin[cluster + 1]); ++i) {
      sum += positions.values[nodes[i] * axes + axis];
    }
    return sum;
  };

  // A cluster's blocks after its first are summed in parallel beforehand. Each goes to the slot of its first
  // member i, which is i / kBlockNodes: the slot then starts within that cluster, and holds no other block.
  const int64_t slots = CeilDiv(clusters.nodes, kBlockNodes);
  const auto storage = device.template Allocate<double>(slots, axes);
  double* const later_sums = storage.get();
  ForEach(
      device, slots, axes,
      TFS_LAMBDA(int64_t slot, int64_t axis) {
        const int64_t start = slot * kBlockNodes, cluster = LowerBound(begin + 1, clusters.count, start + 1);
        if (cluster == clusters.count || start == begin[cluster]) return;
        const int64_t first = begin[cluster] + RoundUp(start - begin[cluster], kBlockNodes);
        later_sums[slot * axes + axis] = block_sum(cluster, first, axis);
      },
      CeilDiv(clusters.nodes + 1, clusters.count + 1));
  ForEach(
      device, clusters.count, axes, TFS_LAMBDA(int64_t cluster, int64_t axis) {
        double sum = block_sum(cluster, begin[cluster], axis);
        for (int64_t i = begin[cluster] + kBlockNodes; i < begin[cluster + 1]; i += kBlockNodes) {
          sum += later_sums[i / kBlockNodes * axes + axis];
        }
        out[cluster * axes + axis] = sum / (begin[cluster + 1] - begin[cluster]);
      });
}

template <typename Device, typename T>
void Pool<Device, T>::Maximum(const Device& device, Clusters clusters, FeatureShape width, const T* x, T* out,
                              int32_t* winners) {
  // The CSR takes memory for each cluster, and an empty output does not bound their number.
  if (width.signals == 0 || width.channels == 0 || clusters.count == 0) return;
  if constexpr (kOnGpu) {
    MaximumByAtomics(device, clusters, width, x, out, winners);
  } else {
    const Csr members = Members(device, clusters);
    const Segments<int64_t> groups{members.begin.get(), members.values.get(), clusters.count, clusters.nodes};
    SegmentMax(device, groups, width.signals, width.channels, x, out, winners);
  }
}

template <typename Device, typename T>
void Pool<Device, T>::MaximumGradient(const Device& device, Clusters clusters, FeatureShape width,
                                      const int32_t* winners, const T* out_grad, T* x_grad) {
  SegmentMaxGradient(device, clusters.of_node, clusters.count, clusters.nodes, width.signals, width.channels,
                     winners, out_grad, x_grad);
}

template struct Pool<Device, float>;
template struct Pool<Device, double>;

}  // namespace tf_spline::graph
