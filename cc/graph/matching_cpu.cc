// The greedy matching of matching.h. Each thread takes whole graphs, sorts their nodes by rank, and visits
// them.
#include <algorithm>

#include "cc/graph/matching.h"

namespace tf_spline::graph {

template <typename Device, typename T>
void Match(const Device& device, Matching<T> matching) {
  constexpr int64_t kNodesPerTask = 1024;
  const int64_t grain = 1 + kNodesPerTask * matching.graphs / (matching.positions.nodes + 1);
  ForRanges(device, matching.graphs, grain, [&](int64_t first, int64_t last, int) {
    std::vector<uint64_t> visits;  // the rank in the high half, and the node in the low one
    for (int64_t g = first; g < last; ++g) {
      visits.clear();
      for (int64_t node = matching.first_node[g]; node < matching.first_node[g + 1]; ++node) {
        visits.push_back(uint64_t{matching.Rank(node)} << 32 | node);
      }
      std::sort(visits.begin(), visits.end());
      for (const uint64_t visit : visits) {
        const int32_t node = uint32_t(visit);
        if (matching.leaders[node] != kNone) continue;
        const int32_t partner = HeaviestFreeNeighbour(matching, node);
        matching.leaders[node] = matching.leaders[partner] = Min(node, partner);
      }
    }
  });
}

template void Match(const Device&, Matching<float>);
template void Match(const Device&, Matching<double>);

}  // namespace tf_spline::graph
