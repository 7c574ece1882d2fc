// The same matching in parallel steps, with a thread per node.
//
// Visiting nodes by rank takes edges in this order: by the rank of their earlier end, then heaviest first. In
// each step every free node proposes its first edge to a free node. An edge that both ends propose precedes
// all that compete with it, so the visits would take it too. A mesh needs about ten steps.
#include "cc/graph/matching.h"
#include "cc/runtime/target.h"

namespace tf_spline::graph {

// Waiting for the stream costs more than a few idle steps.
constexpr int kStepsPerCheck = 6;

template <typename Device, typename T>
void Match(const Device& device, Matching<T> matching) {
  const int64_t nodes = matching.positions.nodes;
  const auto storage = device.template Allocate<int32_t>(nodes);
  int32_t *const proposals = storage.get(), *const leaders = matching.leaders;
  const auto settle = TFS_LAMBDA(int64_t node) {
    if (leaders[node] == kNone && proposals[proposals[node]] == node) {
      leaders[node] = Min<int32_t>(node, proposals[node]);
    }
  };
  const auto is_free = TFS_LAMBDA(int64_t node) { return leaders[node] == kNone; };
  for (int64_t step = 1;; ++step) {
    ForEach(
        device, nodes, TFS_LAMBDA(int64_t node) {
          if (leaders[node] != kNone) return;
          int32_t earliest = node;
          for (int64_t i = matching.begin[node]; i < matching.begin[node + 1]; ++i) {
            const int32_t other = matching.neighbours[i];
            if (leaders[other] == kNone && matching.Rank(other) < matching.Rank(earliest)) earliest = other;
          }
          proposals[node] = earliest == node ? matching.HeaviestFreeNeighbour(node) : earliest;
        });
    ForEach(device, nodes, settle);
    if (step % kStepsPerCheck == 0 && FindFirst(device, nodes, is_free) < 0) return;
  }
}

template void Match(const Device&, Matching<float>);
template void Match(const Device&, Matching<double>);

}  // namespace tf_spline::graph
