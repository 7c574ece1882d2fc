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

// A thread takes a run of edges, so that neighbours in one group need a single atomic between them.
constexpr int64_t kRun = std::is_same_v<Device, Gpu> ? 1 : 32;

// kAxes is 0 for a number that only `positions` knows.
template <int kAxes, typename T>
void ScaleOffsets(const Device& device, const Batch& batch, Positions<T> positions, Scope scope,
                  Offsets<T> out) {
  const int64_t groups = scope == Scope::kGraph ? batch.graphs : batch.nodes, count = batch.edge_count;
  const auto storage = device.Allocate<Bits>(groups);
  Bits* const largest = storage.get();
  const Pair* const edges = batch.edges.get();
  const int32_t* const graph_of = batch.graph_of.get();
  Zero(device, largest, groups);
  ForEach(
      device, count, TFS_LAMBDA(int64_t e) {
        out.groups[e] = scope == Scope::kGraph ? graph_of[edges[e].row] : edges[e].row;
      });
  ForEach(
      device, CeilDiv(count, kRun),
      TFS_LAMBDA(int64_t run) {
        const Positions<T> at{positions.values, positions.nodes, kAxes ? kAxes : positions.axes};
        T extent = 0;
        for (int64_t e = run * kRun, last = Min(e + kRun, count) - 1; e <= last; ++e) {
          for (int64_t axis = 0; axis < at.axes; ++axis) {
            extent = Max(extent, std::abs(out.values[e * at.axes + axis] =
                                              at.Offset(edges[e].value, edges[e].row, axis)));
          }
          if (scope != Scope::kUnscaled && (e == last || out.groups[e + 1] != out.groups[e])) {
            Raise(largest + out.groups[e], BitCast<Bits, double>(extent));
            extent = 0;
          }
        }
      },
      kRun);
  ForEach(
      device, count, TFS_LAMBDA(int64_t e) {
        const int64_t axes = kAxes ? kAxes : positions.axes;
        const T extent = BitCast<double>(largest[out.groups[e]]);
        const T scale = out.scales[e] = extent > 0 ? extent : 1;
        for (int64_t axis = 0; axis < axes; ++axis) out.values[e * axes + axis] /= scale;
      });
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void EdgeOffsets(const Device& device, const Batch& batch, Positions<T> positions, Scope scope,
                 Offsets<T> out) {
  const auto scale = positions.axes == 2   ? ScaleOffsets<2, T>
                     : positions.axes == 3 ? ScaleOffsets<3, T>
                                           : ScaleOffsets<0, T>;
  scale(device, batch, positions, scope, out);
}

template void EdgeOffsets(const Device&, const Batch&, Positions<float>, Scope, Offsets<float>);
template void EdgeOffsets(const Device&, const Batch&, Positions<double>, Scope, Offsets<double>);

}  // namespace tf_spline::graph
