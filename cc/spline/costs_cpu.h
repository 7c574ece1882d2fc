// The cost model by which a pass on the CPU chooses its algorithm and its number of tasks.
//
// Each estimate counts the vector operations in an algorithm's inner loops, and adds fixed overheads. The
// coefficients are rough cycle counts, with no recorded calibration. A wrong one only picks a slower
// algorithm. After changing one, run the spline workloads in benchmarks/.
#pragma once

#include "cc/runtime/vector_cpu.h"
#include "cc/spline/slots_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

// In full_rows_cpu.h, a slot of up to this many channels is summed as scalars, and a wider one as vectors.
constexpr int kMaxScalars = 4;

template <typename T>
struct Costs {
  static constexpr double kVectorCycles = 1.5;  // to load and accumulate a vector that is in cache
  static constexpr double kFmasPerCycle = 2;

  double taps, slots, rows;               // of all signals
  double depth, in_vectors, out_vectors;  // input channels, and the vectors in a row of each side
  double gemms;                           // one for the output, and one for the weight gradient

  Costs(const Slots<Device, T>& sorted, const Pass<T>& pass)
      : taps(double(pass.in.signals) * sorted.TapCount()),
        slots(pass.in.signals * sorted.EstimatedSlots()),
        rows(pass.in.signals * pass.out.rows),
        depth(pass.in.channels),
        in_vectors(CeilDiv(pass.in.channels, kLanes<T>)),
        out_vectors(CeilDiv(pass.out.channels, kLanes<T>)),
        gemms(bool(pass.out.data) + bool(pass.weight_grad)) {}

  // The first half of stream_cpu.h: adding every tap to its slot.
  double Filling() const {
    constexpr double kTapCycles = 7;  // to compute a tap and find its slot
    return taps * (kTapCycles + kVectorCycles * in_vectors);
  }

  // All of stream_cpu.h.
  double Streaming() const {
    constexpr double kScatterDepth = 8;  // adding a product to its row costs like this much more depth
    return Filling() + slots * gemms * (depth + kScatterDepth) * out_vectors / kFmasPerCycle;
  }

  // full_rows_cpu.h, with `row_width` values for all slots of a row.
  double FullRows(int64_t row_width) const {
    constexpr double kTapCycles = 2;                       // a slot's address needs no lookup
    constexpr double kZeroCycles = 0.2, kFmaCycles = 0.6;  // per value of a row, and per vector FMA
    constexpr double kPackingRows = 8;  // packing the weights costs like this many more rows
    const double filling = taps * (kTapCycles + (depth <= kMaxScalars ? depth : kVectorCycles * in_vectors));
    return filling + (rows + kPackingRows) * row_width * (kZeroCycles + kFmaCycles * gemms * out_vectors);
  }

  // multiply_first_cpu.h, with a table of [inputs, width] products.
  double MultiplyFirst(double inputs, int64_t width) const {
    constexpr double kCacheBytes = 1 << 20;  // a large L2 cache
    constexpr double kTapCycles = 3, kUncachedVectorCycles = 15;
    constexpr double kStoreDepth = 4;  // storing a product costs like this much more depth
    const double reading = inputs * width * sizeof(T) < kCacheBytes ? kVectorCycles : kUncachedVectorCycles;
    return inputs * (depth + kStoreDepth) * CeilDiv(width, kLanes<T>) / kFmasPerCycle +
           taps * (kTapCycles + reading * out_vectors);
  }
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
