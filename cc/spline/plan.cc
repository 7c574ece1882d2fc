// One loop copies the edges to int32, validates them and the pseudo-coordinates, and notes whether they are
// already sorted. All findings are maxima, so a GPU synchronises only once.
#include "cc/spline/plan.h"

#include "cc/runtime/target.h"

namespace tf_spline::spline {
namespace {

enum { kSource, kTarget, kBadEdge, kBadPseudo, kSourcesUnsorted, kTargetsUnsorted, kStatCount };

}  // namespace

template <typename Device, typename T, typename Index>
std::shared_ptr<const Plan<T>> MakePlan(const Device& device, const Index* edges, const Pseudo<T>& pseudo) {
  const int64_t count = pseudo.edges;
  const auto plan = std::make_shared<Plan<T>>();
  plan->pseudo = pseudo;
  plan->source = device.template Allocate<int32_t>(count);
  plan->target = device.template Allocate<int32_t>(count);
  int32_t *const source = plan->source.get(), *const target = plan->target.get();
  // A bad edge is recorded as its distance from the end, so that the maximum is the first.
  const auto maxima = ReduceMax<kStatCount>(
      device, count, TFS_LAMBDA(int64_t e, Maxima<kStatCount>& maxima) {
        const int64_t from = edges[2 * e], to = edges[2 * e + 1];
        source[e] = int32_t(from), target[e] = int32_t(to);
        maxima.Update(kSource, from), maxima.Update(kTarget, to);
        if (Min(from, to) < 0 || Max(from, to) >= kMaxInt32) maxima.Update(kBadEdge, count - e);
        maxima.Update(kBadPseudo, !pseudo.IsValid(e));
        if (e == 0) return;
        maxima.Update(kSourcesUnsorted, from < edges[2 * e - 2]),
            maxima.Update(kTargetsUnsorted, to < edges[2 * e - 1]);
      });
  if (maxima.value[kBadEdge] >= 0) {
    const int64_t e = count - maxima.value[kBadEdge];
    const int64_t from = Fetch(device, edges + 2 * e), to = Fetch(device, edges + 2 * e + 1);
    Refuse("edge ", e, " is (", from, ", ", to, "), which is out of range: node ids ",
           Min(from, to) < 0 ? "must not be negative" : "must be below 2147483647");
  }
  plan->largest_source = maxima.value[kSource], plan->largest_target = maxima.value[kTarget];
  plan->sources_sorted = maxima.value[kSourcesUnsorted] == 0;
  plan->targets_sorted = maxima.value[kTargetsUnsorted] == 0;
  if (maxima.value[kBadPseudo] > 0) Basis<Device, T>::Check(device, pseudo);
  return plan;
}

template <typename Device, typename T>
void CheckNodeCounts(const Device& device, const Plan<T>& plan, int64_t sources, int64_t targets) {
  if (plan.largest_source < sources && plan.largest_target < targets) return;
  const bool bad_source = plan.largest_source >= sources;
  const int32_t* const ids = (bad_source ? plan.source : plan.target).get();
  const int64_t limit = bad_source ? sources : targets, count = plan.pseudo.edges;
  const int64_t e = FindFirst(device, count, TFS_LAMBDA(int64_t i) { return ids[i] >= limit; });
  Refuse("edge ", e, " has ", bad_source ? "source " : "target ", Fetch(device, ids + e),
         ", which is out of range: there are ", limit, bad_source ? " nodes in x" : " target nodes");
}

template std::shared_ptr<const Plan<float>> MakePlan(const Device&, const int32_t*, const Pseudo<float>&);
template std::shared_ptr<const Plan<float>> MakePlan(const Device&, const int64_t*, const Pseudo<float>&);
template std::shared_ptr<const Plan<double>> MakePlan(const Device&, const int32_t*, const Pseudo<double>&);
template std::shared_ptr<const Plan<double>> MakePlan(const Device&, const int64_t*, const Pseudo<double>&);
template void CheckNodeCounts(const Device&, const Plan<float>&, int64_t, int64_t);
template void CheckNodeCounts(const Device&, const Plan<double>&, int64_t, int64_t);

}  // namespace tf_spline::spline
