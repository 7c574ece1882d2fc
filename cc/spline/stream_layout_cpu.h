// How stream_cpu.h divides a pass into tasks, and how large its buckets are.
//
// A task takes a *run* of rows and a *group* of column blocks. The thresholds are heuristics, like the costs
// in costs_cpu.h.
#pragma once

#include "cc/spline/buckets_cpu.h"
#include "cc/spline/costs_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

// Row counts are multiples of kRowMultiple, so that the GEMM has no partly filled register blocks.
constexpr int64_t kStripRows = 2 * kRowMultiple;   // a *strip*: the output rows that are processed together
constexpr int64_t kChunkSlots = 3 * kRowMultiple;  // a *chunk*: the slots in one GEMM
constexpr int64_t kBlockColumns = 128;             // a *block*: the most columns in one GEMM, before padding

template <typename T>
struct StreamLayout {
  int64_t runs, column_groups;
  int64_t width, blocks;  // the columns are `blocks` of `width`
  BucketSizes buckets;

  StreamLayout(int workers, const Slots<Device, T>& slots, const Pass<T>& pass) {
    constexpr double kMinTaskCycles = 100e3;  // a shorter task is not worth another thread
    const Costs<T> costs(slots, pass);
    const int64_t columns = pass.out.channels, size = pass.weights.Size();
    const int64_t threads = std::clamp<double>(costs.Streaming() / kMinTaskCycles, 1, workers);

    // Every group fills the buckets again, and every run reads the weights again. This minimises the sum,
    // column_groups * Filling() + threads / column_groups * size.
    const double best_groups = std::sqrt(threads * size / costs.Filling());
    column_groups = std::clamp<double>(best_groups + 0.5, 1, Min(threads, CeilDiv(columns, kPanelWidth<T>)));
    const int64_t even_blocks = RoundUp(CeilDiv(columns, kBlockColumns), column_groups);
    width = RoundUp(CeilDiv(columns, even_blocks), kPanelWidth<T>);
    blocks = CeilDiv(columns, width);
    column_groups = Min(column_groups, blocks);

    // More runs than threads balance the load, but each ends by flushing buckets that are partly empty.
    constexpr double kMinRunSlotsPerWeight = 500, kMaxRunsPerThread = 4;
    runs = threads / column_groups;
    if (!pass.weight_grad && runs > 1) {
      const double slots_per_weight = costs.slots / runs / pass.weights.count;
      runs *= std::clamp<double>(slots_per_weight / kMinRunSlotsPerWeight, 1, kMaxRunsPerThread);
    }

    const int64_t capacity = WantedCapacity(costs.depth * columns);
    buckets = BucketSizes::Within(
        Max<int64_t>(kBucketBudgetBytes, size * sizeof(T) / 2), Min(pass.weights.count, slots.TapCount()),
        Min<int64_t>(capacity, costs.rows), RowStride<T>(pass.in.channels) * sizeof(T));
  }

  // A flush reads a whole weight matrix. The larger that is, the more slots it takes to amortise it.
  static int64_t WantedCapacity(double matrix_size) {
    constexpr double kSlotsPerChannel = 0.75;  // of a square matrix
    constexpr double kMinSlots = 2 * kRowMultiple, kMaxSlots = 4 * kChunkSlots;
    return RoundUp(std::clamp<double>(kSlotsPerChannel * std::sqrt(matrix_size), kMinSlots, kMaxSlots),
                   kBlockRows);
  }
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
