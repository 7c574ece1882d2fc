// The engine on the CPU. The cost model picks one of three algorithms for a pass: full_rows_cpu.h,
// multiply_first_cpu.h or stream_cpu.h. The gradient of the basis is computed here.
#include "cc/spline/full_rows_cpu.h"
#include "cc/spline/multiply_first_cpu.h"
#include "cc/spline/overflow_cpu.h"
#include "cc/spline/stream_cpu.h"

namespace tf_spline::spline {

template <typename Device, typename T>
void Multiplier<Device, T>::Run(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  if (PrefersFullRows(slots, pass)) {
    MultiplyFullRows(device, slots, pass);
  } else if (PrefersMultiplyFirst(slots, pass)) {
    MultiplyFirst(device, slots, pass);
  } else {
    MultiplyStreaming(device, slots, pass);
  }
  if (slots.overflow) AddOverflow(device, slots, pass);
}

template <typename Device, typename T>
bool Multiplier<Device, T>::TryBothGradients(const Device& device, const Slots<Device, T>& slots,
                                             const Pass<T>& pass, T* in_grad) {
  if (slots.overflow || pass.in.channels > kMaxScalars || !PrefersFullRows(slots, pass)) return false;
  MultiplyFullRows(device, slots, pass, in_grad);
  return true;
}

// Here the buckets hold taps. Each slot's row of `out_grad` is multiplied with the transposed weight once,
// and each tap then takes the dot product of the result with its input.
template <typename Device, typename T>
void Multiplier<Device, T>::BasisGradient(const Device& device, const Slots<Device, T>& slots,
                                          Features<const T> in, Weights<T> weights,
                                          Features<const T> out_grad, T* basis_grad) {
  constexpr int64_t kBucketTaps = 2 * kChunkSlots, kMinRunTaps = 1024;
  struct Tap {
    int32_t id, row, input;
  };
  const int64_t taps = slots.TapCount(), per_edge = slots.taps.per_edge;
  const auto sizes =
      BucketSizes::Within(kBucketBudgetBytes, Min(weights.count, taps), kBucketTaps, sizeof(Tap));
  const WeightBlocks<T> blocks(device, weights.Transposed(), in.channels, taps / sizes.capacity);
  const Scratch<T> copies(device, sizes.capacity * RowStride<T>(out_grad.channels));
  const Scratch<T> products(device, sizes.capacity * RowStride<T>(in.channels));
  const Scratch<Tap> entries(device, sizes.Entries());
  const int64_t runs = std::clamp<int64_t>(taps * in.signals / kMinRunTaps, 1, device.workers);
  device.ParallelFor(runs, [&](int64_t run, int worker) {
    const Rows<T> copy{copies[worker], RowStride<T>(out_grad.channels)};
    const Rows<T> product{products[worker], RowStride<T>(in.channels)};
    Tap* const entry = entries[worker];
    Buckets buckets(weights.count, sizes, [&](int32_t weight, int64_t first, int64_t count) {
      const Panels<T> panels = blocks.Get(weight, 0, worker);
      const Tap* const tap = entry + first;
      int32_t slot_of[kBucketTaps], row_of[kBucketTaps], used = 0;
      for (int64_t i = 0; i < count; ++i) {
        used += i == 0 || tap[i].row != tap[i - 1].row;
        slot_of[i] = used - 1, row_of[used - 1] = tap[i].row;
      }
      double dots[kBucketTaps] = {};
      for (int64_t signal = 0; signal < in.signals; ++signal) {
        for (int64_t i = 0; i < used; ++i)
          CopyPadded(out_grad.Row(signal, row_of[i]), out_grad.channels, copy(i));
        Multiply<Result::kSet>({used, out_grad.channels, in.channels}, Matrix<T>{copy.data, copy.stride},
                               panels, product);
        for (int64_t i = 0; i < count; ++i) {
          dots[i] += Dot(product(slot_of[i]), in.Row(signal, tap[i].input), in.channels);
        }
      }
      for (int64_t i = 0; i < count; ++i) basis_grad[tap[i].id] = dots[i];
    });
    const auto sort = [&](const Edge<T>& edge, const T*, const int32_t* index, const Edge<T>&) {
      for (int64_t s = 0; s < per_edge; ++s) {
        Cursor& cursor = buckets.Cursors()[index[s * kBlockEdges]];
        if (cursor.last + 1 == cursor.end) buckets.MakeRoom(index[s * kBlockEdges]);
        entry[++cursor.last] = {int32_t(edge.id * per_edge + s), edge.row, edge.input};
      }
    };
    TapReader<T>(slots).ForEachEdge(RunBegin(slots, 1, run, runs), RunBegin(slots, 1, run + 1, runs), sort);
    buckets.FlushAll();
  });
  if (!slots.overflow) return;
  const Array<T> overflow_grad = ContinuedRows(device, slots, out_grad);
  BasisGradient(device, *slots.overflow, in, weights,
                {overflow_grad.get(), out_grad.signals, slots.overflow->taps.rows, out_grad.channels},
                basis_grad);
}

template struct Multiplier<Device, float>;
template struct Multiplier<Device, double>;

}  // namespace tf_spline::spline
