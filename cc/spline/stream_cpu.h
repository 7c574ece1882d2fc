// The general pass on the CPU streams through the edges in the order of their rows. An edge's input is read
// once, and added to a slot in the bucket of each of its weight indices. A full bucket is flushed: one GEMM
// multiplies it with its weight matrix and scatters the result to its rows, and another, with the rows'
// `out_grad`, gives the weight gradient.
//
// A task owns a run of rows and a group of columns (see stream_layout_cpu.h). Each run sums its own weight
// gradient, and the runs are added in order, so the result is bitwise deterministic.
#pragma once

#include <unordered_map>

#include "cc/spline/stream_layout_cpu.h"
#include "cc/spline/weight_blocks_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

// A weight's gradient sums this many chunks in T, and is then flushed to a double-precision total.
constexpr int kMaxSummedChunks = 128;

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
                 [this](int32_t weight, int64_t first, int64_t count) { Flush(weight, first, count); }) {
    std::fill_n(zeros_, stride_, 0);
  }

  static int64_t ScratchSize(const Pass<T>& pass, const StreamLayout<T>& layout) {
    return (2 + layout.buckets.Entries()) * RowStride<T>(pass.in.channels) +
           kChunkSlots * RowStride<T>(layout.width);
  }

  // The rows of all signals are concatenated.
  void Run(int64_t row, int64_t end) {
    constexpr int kMaxVectors = 8;  // of an input that stays in registers: half of AVX2's
    const int64_t rows = pass_.out.rows, vectors = CeilDiv(pass_.in.channels, kLanes<T>);
    const int64_t first_column = first_block_ * layout_.width, columns = Columns();
    while (row < end) {
      const int64_t signal = row / rows, first = row % rows;
      const int64_t count = Min(kStripRows, Min(end - row, rows - first));
      for (int64_t i = 0; pass_.out.data && i < count; ++i) {
        std::fill_n(pass_.out.Row(0, row + i) + first_column, columns, 0);
      }
      WithConstantOrZero<kMaxVectors>(vectors,
                                      [&](auto known) { Fill<known()>(signal, first, first + count); });
      row += count;
    }
    buckets_.FlushAll();
    for (size_t weight = 0; weight < chunks_.size(); ++weight) Finish(weight);
  }

 private:
  int64_t Columns() const {
    return Min(end_block_ * layout_.width, pass_.out.channels) - first_block_ * layout_.width;
  }

  // Adds the taps of these rows to their slots. kVectors is 0 for inputs that are too wide for the registers.
  template <int kVectors>
  __attribute__((noinline)) void Fill(int64_t signal, int64_t first_row, int64_t end_row) {
    const int64_t channels = pass_.in.channels, vectors = kVectors ? kVectors : CeilDiv(channels, kLanes<T>);
    const int64_t stride = stride_, taps = slots_.taps.per_edge * kBlockEdges;
    const int64_t rows_before = signal * pass_.out.rows;
    const T *const in = pass_.in.Row(signal, 0), *const zeros = zeros_;
    T* const sums = sums_;
    int64_t* const rows = rows_.get();
    Cursor* const cursors = buckets_.Cursors();
    const auto add_taps = [&](const Edge<T>& edge, const T* basis, const int32_t* index,
                              const Edge<T>& ahead) {
      const T* const from = in + edge.input * channels;
      const T* const upcoming = in + ahead.input * channels;
      for (int byte = 0; byte < kVectors * kVectorBytes; byte += kCacheLineBytes) {
        __builtin_prefetch(upcoming + byte / sizeof(T));
      }
      Vector<T> registers[Max(kVectors, 1)];
      Vector<T>* const input = kVectors ? registers : reinterpret_cast<Vector<T>*>(input_);
      const int64_t last = vectors - 1, row = rows_before + edge.row;
      for (int64_t v = 0; v < last; ++v) input[v] = edge.scale * Load(from + v * kLanes<T>);
      input[last] = edge.scale * LoadFirst(from + last * kLanes<T>, channels - last * kLanes<T>);
      for (int64_t s = 0; s < taps; s += kBlockEdges) {
        Cursor& cursor = cursors[index[s]];
        // Whether a tap starts a new slot is unpredictable, so nothing branches on it.
        const int64_t is_new = cursor.row != row;
        int64_t slot = cursor.last + is_new;
        if (__builtin_expect(slot == cursor.end, false)) {
          buckets_.MakeRoom(index[s]);
          slot = cursor.last + 1;
        }
        rows[slot] = row;
        cursor.row = row;
        cursor.last = slot;
        T* const to = sums + slot * stride;
        const T* const previous = SelectPointer<T>(is_new, zeros, to);  // a new slot is uninitialised
        const T factor = basis[s];
        for (int64_t v = 0; v < vectors; ++v) {
          Store(to + v * kLanes<T>, Load(previous + v * kLanes<T>) + factor * input[v]);
        }
      }
    };
    taps_.ForEachEdge(first_row, end_row, add_taps);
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

  // Calls visit(values, count, offset) for each line of this task's columns of a weight's gradient. The
  // offset counts the values of the earlier lines.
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

  // Zeroes the gradient of an unused weight, and adds back the double-precision total.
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

  // Multiplies `count` slots from `first` on, which are one bucket's, with their weight.
  void Flush(int32_t weight, int64_t first, int64_t count) {
    const int64_t depth = pass_.in.channels, stride = pass_.out.channels;
    for (int64_t block = first_block_; block < end_block_; ++block) {
      const int64_t column = block * layout_.width, columns = weights_.Columns(block);
      const Panels<T> panels = pass_.out.data ? weights_.Get(weight, block, worker_) : Panels<T>{};
      for (int64_t slot = first; slot < first + count; slot += kChunkSlots) {
        const int64_t chunk = Min(kChunkSlots, first + count - slot);
        const int64_t* const rows = &rows_[slot];
        const Rows<T> sums{sums_ + slot * stride_, stride_};
        if (pass_.out.data) {
          T* const out = pass_.out.data + column;
          Multiply<Result::kAdd>({chunk, depth, columns}, Matrix<T>{sums.data, sums.stride}, panels,
                                 [=](int64_t i) { return out + rows[i] * stride; });
        }
        if (!weight_grad_) continue;
        for (int64_t i = 0; i < chunk; ++i)
          CopyPadded(pass_.out_grad + rows[i] * stride + column, columns, out_grad_(i));
        const Rows<T> left = pass_.weights.transposed ? out_grad_ : sums;
        const Rows<T> right = pass_.weights.transposed ? sums : out_grad_;
        const GradBlock grad = GradOf(weight, block);
        const auto multiply = slot == first && chunks_[weight] == 0 ? Multiply<Result::kSet, T, Rows<T>>
                                                                    : Multiply<Result::kAdd, T, Rows<T>>;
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
  std::vector<uint8_t> chunks_;  // how many chunks each weight's gradient holds; with 0 it is uninitialised
  std::unordered_map<int64_t, std::vector<double>> totals_;  // by weight: the sum of its earlier chunks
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
  const Array<T> partial_grads = device.Allocate<T>(parts, size);
  device.ParallelFor(tasks, [&](int64_t task, int worker) {
    const int64_t run = task / layout.column_groups;
    T* const weight_grad = run > 0 && pass.weight_grad ? &partial_grads[(run - 1) * size] : pass.weight_grad;
    Stream<T>(slots, pass, layout, weights, task % layout.column_groups, worker, scratch[worker], weight_grad)
        .Run(RunBegin(slots, signals, run, layout.runs), RunBegin(slots, signals, run + 1, layout.runs));
  });
  AddParts(device, partial_grads.get(), parts, size, pass.weight_grad);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
