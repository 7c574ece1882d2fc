// The parallel steps of matching.h, with a thread per node and two launches per step.
#include "cc/graph/matching.h"

namespace tf_spline::graph {

// Synchronising the stream costs more than a few idle steps.
constexpr int kStepsPerCheck = 6;

template <typename Device, typename T>
void Match(const Device& device, Matching<T> matching) {
  const int64_t nodes = matching.positions.nodes;
  const auto storage = device.template Allocate<int32_t>(nodes);
  int32_t *const proposals = storage.get(), *const leaders = matching.leaders;
  const auto is_free = TFS_LAMBDA(int64_t node) { return leaders[node] == kNone; };
  const auto propose = TFS_LAMBDA(int64_t node) {
    if (is_free(node)) proposals[node] = Proposal(matching, node);
  };
  const auto settle = TFS_LAMBDA(int64_t node) {
    if (is_free(node)) leaders[node] = AgreedLeader(proposals, node);
  };
  for (int64_t step = 1;; ++step) {
    ForEach(device, nodes, propose);
    ForEach(device, nodes, settle);
    if (step % kStepsPerCheck == 0 && FindFirst(device, nodes, is_free) < 0) return;
  }
}

template void Match(const Device&, Matching<float>);
template void Match(const Device&, Matching<double>);

}  // namespace tf_spline::graph
