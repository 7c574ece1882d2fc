// The general pass streams through the edges in the order of their rows. An edge's input is read once, and
// added to a slot in the bucket of each of its weight indices. A full bucket is multiplied with its weight
// matrix and added to its rows; the same slots, times the rows' own features, give the weight gradient.
//
// A task owns a run of rows and a share of the columns. Each run sums its own weight gradient, and the runs
// are added in order, so the bits do not depend on which thread did what.
#pragma once

#include <unordered_map>

#include "cc/spline/buckets_cpu.h"
#include "cc/spline/slots_cpu.h"
#include "cc/spline/weight_blocks_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kStripRows = 48, kChunkSlots = 72, kBlockColumns = 128;

// A weight's gradient sums this many products in T, and then moves to a total in double precision.
constexpr int kMaxSummedChunks = 128;

// Rough costs, in cycles, by which passes choose their algorithm and their tasks.
template <typename T>
struct Costs {
  double taps, slots, rows, depth, in_vectors, out_vectors, products;

  Costs(const Slots<Device, T>& sorted, const Pass<T>& pass)
      : taps(double(pass.in.signals) * sorted.TapCount()),
        slots(pass.in.signals * sorted.EstimatedSlots()),
        rows(pass.in.signals * pass.out.rows),
        depth(pass.in.channels),
        in_vectors(CeilDiv(pass.in.channels, kLanes<T>)),
        out_vectors(CeilDiv(pass.out.channels, kLanes<T>)),
        products(bool(pass.out.data) + bool(pass.weight_grad)) {}

  double Filling() const { return taps * (7 + 1.5 * in_vectors); }
  double Streaming() const { return Filling() + slots * products * (depth + 8) * out_vectors / 2; }
};

// How a pass is shared out.
template <typename T>
struct StreamLayout {
  int64_t runs, column_groups, width, blocks;  // the columns are `blocks` of `width`, dealt out in `shares`
  BucketSizes buckets;

  StreamLayout(int workers, const Slots<Device, T>& slots, const Pass<T>& pass) {
    constexpr double kTaskCost = 100e3;
    const Costs<T> costs(slots, pass);
    const int64_t columns = pass.out.channels, size = pass.weights.Size();
    const int64_t busy = std::clamp<double>(costs.Streaming() / kTaskCost, 1, workers);
    // Every share fills the buckets again, and every run goes through the weights again.
    column_groups = std::clamp<double>(std::sqrt(busy * size / costs.Filling()) + 0.5, 1,
                                       Min(busy, CeilDiv(columns, kPanelWidth<T>)));
    width =
        RoundUp(CeilDiv(columns, RoundUp(CeilDiv(columns, kBlockColumns), column_groups)), kPanelWidth<T>);
    blocks = CeilDiv(columns, width), column_groups = Min(column_groups, blocks);
    runs = busy / column_groups;
    // Spare runs even out the workers' speeds, but each ends in buckets that are partly empty.
    if (!pass.weight_grad && runs > 1)
      runs *= std::clamp<double>(costs.slots / runs / pass.weights.count / 500, 1, 4);

    // The larger a weight matrix, the more slots it takes to repay reading it.
    int64_t wanted = RoundUp(std::clamp<double>(0.75 * std::sqrt(costs.depth * columns), 48, 288), 6);
    buckets = BucketSizes::Within(Max<int64_t>(8 << 20, size * sizeof(T) / 2),
                                  Min(pass.weights.count, slots.TapCount()), Min<int64_t>(wanted, costs.rows),
                                  RowStride<T>(pass.in.channels) * sizeof(T));
  }
};

// One task.
template <typename T>
class Stream {
 public:
  Stream(const Slots<Device, T>& slots, const Pass<T>& pass, const StreamLayout<T>& layout,
         const WeightBlocks<T>& weights, int64_t column_group, int worker, T* scratch, T* weight_grad)
      : slots_(slots),
        pass_(pass),
        layout_(layout),
        weights_(weights),
        worker_(worker),
        first_block_(layout.blocks * column_group / layout.column_groups),
        end_block_(layout.blocks * (column_group + 1) / layout.column_groups),
        stride_(RowStride<T>(pass.in.channels)),
        zeros_(scratch),
        input_(zeros_ + stride_),
        sums_(input_ + stride_),
        out_grad_{sums_ + layout.buckets.Entries() * stride_, RowStride<T>(layout.width)},
        weight_grad_(weight_grad),
        chunks_(weight_grad ? pass.weights.count : 0),
        rows_(new int64_t[layout.buckets.Entries()]),
        taps_(slots),
        buckets_(pass.weights.count, layout.buckets,
                 [this](int32_t weight, int64_t first, int64_t count) { Multiply(weight, first, count); }) {
    std::fill_n(zeros_, stride_, 0);
  }

  static int64_t ScratchSize(const Pass<T>& pass, const StreamLayout<T>& layout) {
    return (2 + layout.buckets.Entries()) * RowStride<T>(pass.in.channels) +
           kChunkSlots * RowStride<T>(layout.width);
  }

  // Rows are counted through all signals.
  void Run(int64_t row, int64_t end) {
    constexpr int kMaxVectors = 8;
    const int64_t rows = pass_.out.rows, vectors = CeilDiv(pass_.in.channels, kLanes<T>);
    const int64_t first_column = first_block_ * layout_.width, columns = Columns();
    for (int64_t count; row < end; row += count) {
      count = Min(kStripRows, Min(end - row, rows - row % rows));
      for (int64_t i = 0; pass_.out.data && i < count; ++i) {
        std::fill_n(pass_.out.Row(0, row + i) + first_column, columns, 0);
      }
      WithConstant<kMaxVectors + 1>(vectors, [&](auto known) {
        Fill<known() % (kMaxVectors + 1)>(row / rows, row % rows, row % rows + count);
      });
    }
    buckets_.FlushAll();
    for (size_t weight = 0; weight < chunks_.size(); ++weight) Finish(weight);
  }

 private:
  int64_t Columns() const {
    return Min(end_block_ * layout_.width, pass_.out.channels) - first_block_ * layout_.width;
  }

  // kVectors is 0 for inputs that are too wide for the registers.
  template <int kVectors>
  __attribute__((noinline)) void Fill(int64_t signal, int64_t first_row, int64_t end_row) {
    const int64_t channels = pass_.in.channels, vectors = kVectors ? kVectors : CeilDiv(channels, kLanes<T>);
    const int64_t stride = stride_, taps = slots_.taps.per_edge * kBlockEdges,
                  rows_before = signal * pass_.out.rows;
    const T *const in = pass_.in.Row(signal, 0), *const zeros = zeros_;
    T* const sums = sums_;
    int64_t* const rows = rows_.get();
    Cursor* const cursors = buckets_.Cursors();
    taps_.ForEachEdge(first_row, end_row, [&](const Edge<T>& edge, const T* basis, const int32_t* index) {
      const T *const from = in + edge.input * channels, *const later =
                                                            in + (&edge)[kLookAheadEdges].input * channels;
      for (int byte = 0; byte < kVectors * kVectorBytes; byte += 64)
        __builtin_prefetch(later + byte / sizeof(T));
      Vector<T> held[Max(kVectors, 1)];
      Vector<T>* const input = kVectors ? held : reinterpret_cast<Vector<T>*>(input_);
      const int64_t last = vectors - 1, row = rows_before + edge.row;
      for (int64_t v = 0; v < last; ++v) input[v] = edge.scale * Load(from + v * kLanes<T>);
      input[last] = edge.scale * LoadFirst(from + last * kLanes<T>, channels - last * kLanes<T>);
      for (int64_t s = 0; s < taps; s += kBlockEdges) {
        Cursor& cursor = cursors[index[s]];
        // Whether a tap starts a slot is anyone's guess, so nothing branches on it.
        int64_t starts = cursor.row != row, slot = cursor.last + starts;
        if (__builtin_expect(slot == cursor.end, false)) {
          buckets_.MakeRoom(index[s]);
          slot = cursor.last + 1;
        }
        cursor.row = rows[slot] = row, cursor.last = slot;
        T* const to = sums + slot * stride;
        const T* const previous =
            reinterpret_cast<const T*>(intptr_t(to) + ((intptr_t(zeros) - intptr_t(to)) & -starts));
        const T factor = basis[s];
        for (int64_t v = 0; v < vectors; ++v) {
          Store(to + v * kLanes<T>, Load(previous + v * kLanes<T>) + factor * input[v]);
        }
      }
    });
  }

  // A block of a weight's gradient, as it is stored.
  struct GradBlock {
    Rows<T> matrix;
    int64_t rows, columns;
  };

  GradBlock GradOf(int64_t weight, int64_t block) const {
    const Weights<T> weights = pass_.weights;
    const Rows<T> matrix{weight_grad_ + weights.Index(weight, 0, block * layout_.width), weights.out};
    const int64_t columns = weights_.Columns(block);
    return weights.transposed ? GradBlock{matrix, columns, weights.out}
                              : GradBlock{matrix, weights.in, columns};
  }

  // Calls visit(values, count, offset) for each line of this task's share of a weight's gradient. The offset
  // counts the values of the earlier lines.
  template <typename Visit>
  void ForEachGradLine(int64_t weight, Visit visit) const {
    for (int64_t block = first_block_, offset = 0; block < end_block_; ++block) {
      const GradBlock grad = GradOf(weight, block);
      for (int64_t i = 0; i < grad.rows; ++i, offset += grad.columns)
        visit(grad.matrix(i), grad.columns, offset);
    }
  }

  void MoveToTotal(int64_t weight) {
    std::vector<double>& total = totals_[weight];
    total.resize(pass_.in.channels * Columns());
    ForEachGradLine(weight, [&](const T* values, int64_t count, int64_t offset) {
      for (int64_t i = 0; i < count; ++i) total[offset + i] += values[i];
    });
    chunks_[weight] = 0;
  }

  void Finish(int64_t weight) {
    if (chunks_[weight] == 0) {
      ForEachGradLine(weight, [](T* values, int64_t count, int64_t) { std::fill_n(values, count, 0); });
    }
    const auto total = totals_.find(weight);
    if (total == totals_.end()) return;
    ForEachGradLine(weight, [&](T* values, int64_t count, int64_t offset) {
      for (int64_t i = 0; i < count; ++i) values[i] += total->second[offset + i];
    });
  }

  void Multiply(int32_t weight, int64_t first, int64_t count) {
    const int64_t depth = pass_.in.channels, stride = pass_.out.channels;
    for (int64_t block = first_block_; block < end_block_; ++block) {
      const int64_t column = block * layout_.width, columns = weights_.Columns(block);
      const Panels<T> panels = pass_.out.data ? weights_.Get(weight, block, worker_) : Panels<T>{};
      for (int64_t slot = first; slot < first + count; slot += kChunkSlots) {
        const int64_t chunk = Min(kChunkSlots, first + count - slot), *const rows = &rows_[slot];
        const Rows<T> sums{sums_ + slot * stride_, stride_};
        if (pass_.out.data) {
          T* const out = pass_.out.data + column;
          tf_spline::Multiply<Result::kAdd>({chunk, depth, columns}, Matrix<T>{sums.data, sums.stride},
                                            panels, [=](int64_t i) { return out + rows[i] * stride; });
        }
        if (!weight_grad_) continue;
        for (int64_t i = 0; i < chunk; ++i)
          CopyPadded(pass_.out_grad + rows[i] * stride + column, columns, out_grad_(i));
        const Rows<T> left = pass_.weights.transposed ? out_grad_ : sums,
                      right = pass_.weights.transposed ? sums : out_grad_;
        const GradBlock grad = GradOf(weight, block);
        const auto multiply = slot == first && chunks_[weight] == 0
                                  ? tf_spline::Multiply<Result::kSet, T, Rows<T>>
                                  : tf_spline::Multiply<Result::kAdd, T, Rows<T>>;
        multiply({grad.rows, chunk, grad.columns}, Matrix<T>{left.data, 1, left.stride},
                 Panels<T>{right.data, right.stride}, grad.matrix);
      }
    }
    if (!weight_grad_) return;
    chunks_[weight] += CeilDiv(count, kChunkSlots);
    if (chunks_[weight] >= kMaxSummedChunks) MoveToTotal(weight);
  }

  const Slots<Device, T>& slots_;
  const Pass<T>& pass_;
  const StreamLayout<T>& layout_;
  const WeightBlocks<T>& weights_;
  const int worker_;
  const int64_t first_block_, end_block_, stride_;
  T *const zeros_, *const input_, *const sums_;
  const Rows<T> out_grad_;
  T* const weight_grad_;
  std::vector<uint8_t> chunks_;  // how many products each weight's gradient holds; with 0 it is uninitialised
  std::unordered_map<int64_t, std::vector<double>> totals_;  // by weight: the sum of its earlier products
  const std::unique_ptr<int64_t[]> rows_;                    // of the slots
  TapReader<T> taps_;
  Buckets buckets_;
};

template <typename T>
void MultiplyStreaming(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  const StreamLayout<T> layout(device.workers, slots, pass);
  const int64_t signals = pass.in.signals, size = pass.weights.Size(),
                tasks = layout.runs * layout.column_groups;
  const WeightBlocks<T> weights(
      device, pass.weights, layout.width,
      pass.out.data ? signals * slots.EstimatedSlots() / layout.buckets.capacity : 0);
  const Scratch<T> scratch(device, Stream<T>::ScratchSize(pass, layout), Min<int64_t>(device.workers, tasks));
  const int64_t parts = pass.weight_grad ? layout.runs - 1 : 0;
  const Array<T> later_runs = device.Allocate<T>(parts, size);
  device.ParallelFor(tasks, [&](int64_t task, int worker) {
    const int64_t run = task / layout.column_groups;
    T* const weight_grad = run > 0 && pass.weight_grad ? &later_runs[(run - 1) * size] : pass.weight_grad;
    Stream<T>(slots, pass, layout, weights, task % layout.column_groups, worker, scratch[worker], weight_grad)
        .Run(RunBegin(slots, signals, run, layout.runs), RunBegin(slots, signals, run + 1, layout.runs));
  });
  AddParts(device, later_runs.get(), parts, size, pass.weight_grad);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
