// The fast path for small kernels with few output channels. One GEMM multiplies every input with every
// weight, and each tap then gathers its product from that table.
#pragma once

#include "cc/runtime/pack_cpu.h"
#include "cc/spline/stream_layout_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

template <typename T>
bool PrefersMultiplyFirst(const Slots<Device, T>& slots, const Pass<T>& pass) {
  constexpr double kMaxTableRatio = 4;  // of the table's size to that of the features
  const Costs<T> costs(slots, pass);
  const double inputs = pass.in.signals * pass.in.rows;
  const int64_t width = pass.weights.count * pass.out.channels;
  const double cost = costs.MultiplyFirst(inputs, width);
  return !pass.weight_grad && inputs * width <= kMaxTableRatio * (pass.in.Size() + pass.out.Size()) &&
         cost < costs.Streaming();
}

template <typename T>
void MultiplyFirst(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  const Weights<T> weights = pass.weights;
  const int64_t depth = pass.in.channels, columns = pass.out.channels, stride = weights.count * columns;
  const int64_t inputs = pass.in.signals * pass.in.rows, strips = CeilDiv(pass.out.rows, kStripRows);
  const PackedMatrix<T> concatenated = PackRows<T>(device, depth, stride, [&](int64_t p, T* row) {
    for (int64_t k = 0; k < weights.count; ++k) {
      for (int64_t j = 0; j < columns; ++j) *row++ = weights.At(k, p, j);
    }
  });
  const Array<T> table = device.Allocate<T>(inputs * stride + kLanes<T>);
  std::fill_n(&table[inputs * stride], kLanes<T>, 0);  // padding, since rows are read as whole vectors
  ForRanges(device, inputs, RoundUp(CeilDiv(16 * kLoopGrain, depth * stride), kRowMultiple),
            [&](int64_t begin, int64_t end, int) {
              Multiply<Result::kSet>({end - begin, depth, stride}, Matrix<T>{pass.in.Row(0, begin), depth},
                                     concatenated.panels, Rows<T>{&table[begin * stride], stride});
            });

  const int64_t width = RoundUpToVectors<T>(columns), taps = slots.taps.per_edge * kBlockEdges;
  const Scratch<T> scratch(device, kStripRows * width);
  std::vector<TapReader<T>> readers(device.workers, TapReader<T>(slots));
  device.ParallelFor(pass.in.signals * strips, [&](int64_t task, int worker) {
    const int64_t signal = task / strips, first = task % strips * kStripRows;
    const int64_t rows = Min(kStripRows, pass.out.rows - first);
    const Rows<T> products{&table[signal * pass.in.rows * stride], stride}, sums{scratch[worker], width};
    std::fill_n(sums.data, rows * width, 0);
    const auto gather = [=](const Edge<T>& edge, const T* basis, const int32_t* index, const Edge<T>&) {
      const T* const from = products(edge.input);
      T* const to = sums(edge.row - first);
      for (int64_t j = 0; j < columns; j += kLanes<T>) {
        Vector<T> sum{};
        for (int64_t s = 0; s < taps; s += kBlockEdges) sum += basis[s] * Load(from + index[s] * columns + j);
        Store(to + j, Load(to + j) + edge.scale * sum);
      }
    };
    readers[worker].ForEachEdge(first, first + rows, gather);
    for (int64_t i = 0; i < rows; ++i) std::copy_n(sums(i), columns, pass.out.Row(signal, first + i));
  });
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
