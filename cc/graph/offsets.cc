// One pass computes the offsets and each group's largest component, and a second divides by it. Non-negative
// floats compare like their bits as integers, so an integer atomic finds the maximum deterministically.
#include "cc/graph/offsets.h"

#include <cmath>

#include "cc/graph/atomic.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

using Bits = BitsOf<double>;

// A thread takes a run of edges, so that consecutive edges of one group share one atomic.
constexpr int64_t kRun = kOnGpu ? 1 : 32;

// kAxes is 0 if the number of axes is known only at run time.
template <int kAxes, typename T>
void ScaleOffsets(const Device& device, const Batch& batch, Positions<T> positions, Scope scope,
                  Offsets<T> out) {
  const int64_t groups = scope == Scope::kGraph ? batch.graphs : batch.nodes, count = batch.edge_count;
  const auto storage = device.Allocate<Bits>(groups);
  Bits* const largest = storage.get();
  const Pair* const edges = batch.edges.get();
  const int32_t* const graph_of = batch.graph_of.get();
  const auto clear = TFS_LAMBDA(int64_t group) { largest[group] = 0; };
  const auto find_group = TFS_LAMBDA(int64_t e) {
    out.groups[e] = scope == Scope::kGraph ? graph_of[edges[e].row] : edges[e].row;
  };
  ForEachFused(device, Each{groups, clear}, Each{count, find_group});
  ForEach(
      device, CeilDiv(count, kRun),
      TFS_LAMBDA(int64_t run) {
        const Positions<T> at{positions.values, positions.nodes, kAxes ? kAxes : positions.axes};
        T extent = 0;
        for (int64_t e = run * kRun, last = Min(e + kRun, count) - 1; e <= last; ++e) {
          for (int64_t axis = 0; axis < at.axes; ++axis) {
            const T offset = at.Offset(edges[e].value, edges[e].row, axis);
            out.values[e * at.axes + axis] = offset;
            extent = Max(extent, std::abs(offset));
          }
          if (scope != Scope::kUnscaled && (e == last || out.groups[e + 1] != out.groups[e])) {
            AtomicMax(largest + out.groups[e], BitCast<Bits, double>(extent));
            extent = 0;
          }
        }
      },
      kRun);
  ForEach(
      device, count, TFS_LAMBDA(int64_t e) {
        const int64_t axes = kAxes ? kAxes : positions.axes;
        const T extent = BitCast<double>(largest[out.groups[e]]);
        const T scale = extent > 0 ? extent : 1;
        out.scales[e] = scale;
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
