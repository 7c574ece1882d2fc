// One pass finds the offsets and each group's largest, and a second divides. Numbers that are not negative
// order as their bits do, so an integer atomic finds the largest, whatever the order of the edges.
#include "cc/graph/offsets.h"

#include <cmath>
#include <cstring>

#include "cc/runtime/target.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

using Bits = unsigned long long;

template <typename To, typename From>
TFS_INLINE To BitCast(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

TFS_INLINE void Raise(Bits* largest, Bits offer) {
#ifdef __CUDA_ARCH__
  if (offer > *largest) atomicMax(largest, offer);
#else
  Bits seen = __atomic_load_n(largest, __ATOMIC_RELAXED);
  while (offer > seen &&
         !__atomic_compare_exchange_n(largest, &seen, offer, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
#endif
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void EdgeOffsets(const Device& device, const Batch& batch, Positions<T> positions, Scope scope,
                 Offsets<T> out) {
  const int64_t groups = scope == Scope::kGraph ? batch.graphs : batch.nodes, axes = positions.axes;
  const auto storage = device.template Allocate<Bits>(groups);
  Bits* const largest = storage.get();
  const Pair* const edges = batch.edges.get();
  const int32_t* const graph_of = batch.graph_of.get();
  Zero(device, largest, groups);
  ForEach(
      device, batch.edge_count, TFS_LAMBDA(int64_t e) {
        const int32_t source = edges[e].value, target = edges[e].row;
        const int32_t group = out.groups[e] = scope == Scope::kGraph ? graph_of[target] : target;
        T extent = 0;
        for (int64_t axis = 0; axis < axes; ++axis) {
          extent =
              Max(extent, std::abs(out.values[e * axes + axis] = positions.Offset(source, target, axis)));
        }
        if (scope != Scope::kUnscaled) Raise(largest + group, BitCast<Bits, double>(extent));
      });
  ForEach(
      device, batch.edge_count, TFS_LAMBDA(int64_t e) {
        const T extent = BitCast<double>(largest[out.groups[e]]);
        const T scale = out.scales[e] = extent > 0 ? extent : 1;
        for (int64_t axis = 0; axis < axes; ++axis) out.values[e * axes + axis] /= scale;
      });
}

template void EdgeOffsets(const Device&, const Batch&, Positions<float>, Scope, Offsets<float>);
template void EdgeOffsets(const Device&, const Batch&, Positions<double>, Scope, Offsets<double>);

}  // namespace tf_spline::graph
