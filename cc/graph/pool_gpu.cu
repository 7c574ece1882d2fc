// Max pooling without sorting the nodes by cluster, and in parallel however large a cluster is.
//
// Each value has an integer key that sorts like the values. One pass of atomic maxima finds each cluster's
// largest key, a second the first node that has it, and a third copies that node's value.
#include "cc/graph/atomic.h"
#include "cc/graph/pool.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

// A thread takes a run of nodes, so that consecutive nodes of one cluster share one atomic.
constexpr int64_t kNodesPerThread = 4;

// NaN is the largest, both zeros are equal, and no key is 0.
template <typename T>
__device__ BitsOf<T> KeyOf(T value) {
  constexpr BitsOf<T> kAll = ~BitsOf<T>{0}, kSign = ~(kAll >> 1);
  const auto bits = BitCast<BitsOf<T>>(value);
  return value != value ? kAll : value < 0 ? ~bits : bits | kSign;
}

}  // namespace TFS_TARGET

template <typename T>
void MaximumByAtomics(const Gpu& device, Clusters clusters, FeatureShape width, const T* x, T* out,
                      int32_t* winners) {
  const int64_t nodes = clusters.nodes, channels = width.channels, runs = CeilDiv(nodes, kNodesPerThread);
  // The outputs double as scratch memory. The argmax is stored as ~node, so that an atomic maximum finds the
  // first node, and the initial 0 decodes to kNone.
  BitsOf<T>* const keys = reinterpret_cast<BitsOf<T>*>(out);
  unsigned* const argmax = reinterpret_cast<unsigned*>(winners);
  const auto value_at = TFS_LAMBDA(int64_t signal, int64_t node, int64_t channel) {
    return x[(signal * nodes + node) * channels + channel];
  };
  const auto output_of = TFS_LAMBDA(int64_t signal, int64_t node, int64_t channel) {
    return (signal * clusters.count + clusters.of_node[node]) * channels + channel;
  };

  ForEach(
      device, width.signals * clusters.count * channels, TFS_LAMBDA(int64_t i) { keys[i] = argmax[i] = 0; });
  ForEach(
      device, width.signals * runs, channels, TFS_LAMBDA(int64_t row, int64_t channel) {
        const int64_t signal = row / runs, first = row % runs * kNodesPerThread;
        const int64_t last = Min(first + kNodesPerThread, nodes) - 1;
        BitsOf<T> largest = 0;
        for (int64_t node = first; node <= last; ++node) {
          largest = Max(largest, KeyOf(value_at(signal, node, channel)));
          if (node < last && clusters.of_node[node + 1] == clusters.of_node[node]) continue;
          if (clusters.InRange(node)) AtomicMax(&keys[output_of(signal, node, channel)], largest);
          largest = 0;
        }
      });
  ForEach(
      device, width.signals * nodes, channels, TFS_LAMBDA(int64_t row, int64_t channel) {
        const int64_t signal = row / nodes, node = row % nodes;
        if (!clusters.InRange(node)) return;
        const int64_t i = output_of(signal, node, channel);
        if (KeyOf(value_at(signal, node, channel)) == keys[i]) AtomicMax(&argmax[i], ~unsigned(node));
      });
  ForEach(
      device, width.signals * clusters.count, channels, TFS_LAMBDA(int64_t row, int64_t channel) {
        const int64_t i = row * channels + channel;
        const int32_t winner = ~argmax[i];
        winners[i] = winner;
        out[i] = winner == kNone ? 0 : value_at(row / clusters.count, winner, channel);
      });
}

template void MaximumByAtomics(const Gpu&, Clusters, FeatureShape, const float*, float*, int32_t*);
template void MaximumByAtomics(const Gpu&, Clusters, FeatureShape, const double*, double*, int32_t*);

}  // namespace tf_spline::graph
