// The fast path for small kernels with few input channels. Like im2col, it gives each row of a strip a dense
// vector of all its slots, used or not, so one GEMM with the stacked weights does the rest, with no buckets.
#pragma once

#include "cc/runtime/pack_cpu.h"
#include "cc/spline/stream_layout_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

template <typename T>
int64_t SlotWidth(int64_t channels) {
  return channels <= kMaxScalars ? channels : RoundUpToVectors<T>(channels);
}

template <typename T>
bool PrefersFullRows(const Slots<Device, T>& slots, const Pass<T>& pass) {
  constexpr int64_t kMaxRowWidth = 1024;  // a strip of floats then takes 192 KiB
  const Costs<T> costs(slots, pass);
  const int64_t row_width = pass.weights.count * SlotWidth<T>(pass.in.channels);
  return row_width <= kMaxRowWidth && costs.FullRows(row_width) < costs.Streaming();
}

// Sums the taps of a strip into `table`. kScalars is 0 for slots of vectors.
template <int kScalars, typename T>
__attribute__((noinline)) void FillRows(TapReader<T>& reader, int64_t per_edge, Features<const T> in,
                                        int64_t first_row, int64_t rows, Rows<T> table) {
  const int64_t channels = kScalars ? kScalars : in.channels, width = SlotWidth<T>(channels);
  const int64_t taps = per_edge * kBlockEdges;
  std::fill_n(table.data, rows * table.stride, 0);
  const auto add_taps = [=](const Edge<T>& edge, const T* basis, const int32_t* index, const Edge<T>& ahead) {
    const T* const from = in.data + edge.input * channels;
    T* const row = table(edge.row - first_row);
    __builtin_prefetch(in.data + ahead.input * channels);
    if constexpr (kScalars > 0) {
      T input[kScalars];
      for (int c = 0; c < kScalars; ++c) input[c] = edge.scale * from[c];
      for (int64_t s = 0; s < taps; s += kBlockEdges) {
        T* const to = row + index[s] * width;
        const T factor = basis[s];
        for (int c = 0; c < kScalars; ++c) to[c] += factor * input[c];
      }
    } else {
      for (int64_t c = 0; c < channels; c += kLanes<T>) {
        const Vector<T> input = edge.scale * LoadFirst(from + c, Min<int64_t>(kLanes<T>, channels - c));
        for (int64_t s = 0; s < taps; s += kBlockEdges) {
          T* const to = row + index[s] * width + c;
          Store(to, Load(to) + basis[s] * input);
        }
      }
    }
  };
  reader.ForEachEdge(first_row, first_row + rows, add_taps);
}

// The adjoint of FillRows, for slots of scalars.
template <int kScalars, typename T>
__attribute__((noinline)) void ScatterRows(TapReader<T>& reader, int64_t per_edge, Rows<T> table,
                                           int64_t first_row, int64_t rows, double* in_grad) {
  const int64_t taps = per_edge * kBlockEdges;
  const auto scatter = [=](const Edge<T>& edge, const T* basis, const int32_t* index, const Edge<T>&) {
    const T* const row = table(edge.row - first_row);
    T sum[kScalars] = {};
    for (int64_t s = 0; s < taps; s += kBlockEdges) {
      for (int c = 0; c < kScalars; ++c) sum[c] += basis[s] * row[index[s] * kScalars + c];
    }
    for (int c = 0; c < kScalars; ++c) in_grad[int64_t{edge.input} * kScalars + c] += edge.scale * sum[c];
  };
  reader.ForEachEdge(first_row, first_row + rows, scatter);
}

// With slots of scalars, `in_grad` can be computed along with the weight gradient. Each thread then has a
// partial sum of it.
template <typename T>
void MultiplyFullRows(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass,
                      T* in_grad = nullptr) {
  const Weights<T> weights = pass.weights;
  const int64_t channels = pass.in.channels, width = SlotWidth<T>(channels), depth = weights.count * width;
  const int64_t columns = pass.out.channels, strips = CeilDiv(pass.out.rows, kStripRows);
  const Scratch<T> tables(device, kStripRows * RowStride<T>(depth));
  const Scratch<T> copies(device, pass.weight_grad ? kStripRows * RowStride<T>(columns) : 0);
  std::vector<TapReader<T>> readers(device.workers, TapReader<T>(slots));
  const PackedMatrix<T> stacked =
      PackRows<T>(device, pass.out.data ? depth : 0, columns, [&](int64_t p, T* row) {
        const int64_t k = p / width, c = p % width;
        for (int64_t j = 0; j < columns; ++j) row[j] = c < channels ? weights.At(k, c, j) : 0;
      });

  const PackedMatrix<T> transposed =
      PackRows<T>(device, in_grad ? columns : 0, depth, [&](int64_t j, T* row) {
        for (int64_t p = 0; p < depth; ++p) row[p] = weights.At(p / width, p % width, j);
      });

  // Adds to the weight gradient, which is stacked like the weights, and to the input's.
  const auto run_strip = [&](int64_t strip, int worker, T* weight_sums, double* in_sums) {
    const int64_t signal = strip / strips, first = strip % strips * kStripRows;
    const int64_t rows = Min(kStripRows, pass.out.rows - first);
    const int64_t at = (signal * pass.out.rows + first) * columns;
    const Rows<T> table{tables[worker], RowStride<T>(depth)}, out_grad{copies[worker], RowStride<T>(columns)};
    const Features<const T> in{pass.in.Row(signal, 0), 1, pass.in.rows, channels};
    WithConstantOrZero<kMaxScalars>(channels, [&](auto known) {
      FillRows<known(), T>(readers[worker], slots.taps.per_edge, in, first, rows, table);
    });
    const Matrix<T> left{table.data, table.stride};
    // A wide result is written one register block of rows at a time, which keeps the stores sequential.
    constexpr int64_t kWideColumns = 256;
    const int64_t step = columns > kWideColumns ? kBlockRows : rows;
    for (int64_t i = 0; pass.out.data && i < rows; i += step) {
      Multiply<Result::kSet>({Min(step, rows - i), depth, columns}, left.From(i, 0), stacked.panels,
                             Rows<T>{pass.out.data + at + i * columns, columns});
    }
    if (!weight_sums) return;
    for (int64_t i = 0; i < rows; ++i) CopyPadded(pass.out_grad + at + i * columns, columns, out_grad(i));
    Multiply<Result::kAdd>({depth, rows, columns}, left.Transposed(),
                           Panels<T>{out_grad.data, out_grad.stride}, Rows<T>{weight_sums, columns});
    if (!in_grad) return;
    Multiply<Result::kSet>({rows, columns, depth}, Matrix<T>{out_grad.data, out_grad.stride},
                           transposed.panels, table);
    WithConstant<kMaxScalars>(channels, [&](auto known) {
      ScatterRows<known()>(readers[worker], slots.taps.per_edge, table, first, rows,
                           in_sums + signal * pass.in.rows * channels);
    });
  };
  const int64_t all_strips = pass.in.signals * strips;
  if (!pass.weight_grad) {
    return device.ParallelFor(all_strips,
                              [&](int64_t i, int worker) { run_strip(i, worker, nullptr, nullptr); });
  }

  // A task sums a few strips in T. The totals, the weight gradient and then `in_grad`, are doubles.
  constexpr int64_t kMaxTaskStrips = 32;
  const int64_t tasks =
      RoundUp(CeilDiv(all_strips, kMaxTaskStrips), Min<int64_t>(device.workers, all_strips));
  const int64_t stacked_size = depth * columns, size = stacked_size + (in_grad ? pass.in.Size() : 0);
  const Scratch<T> task_sums(device, stacked_size);
  const Array<double> sums = device.Allocate<double>(size);
  SumOverTasks(device, tasks, sums.get(), size, [&](int64_t task, int worker, double* totals) {
    T* const partial = task_sums[worker];
    std::fill_n(partial, stacked_size, 0);
    for (int64_t i = all_strips * task / tasks; i < all_strips * (task + 1) / tasks; ++i) {
      run_strip(i, worker, partial, totals + stacked_size);
    }
    for (int64_t i = 0; i < stacked_size; ++i) totals[i] += partial[i];
  });
  if (in_grad) std::copy(&sums[stacked_size], &sums[size], in_grad);
  for (int64_t k = 0; k < weights.count; ++k) {
    for (int64_t c = 0; c < channels; ++c) {
      const double* const row = &sums[(k * width + c) * columns];
      for (int64_t j = 0; j < columns; ++j) pass.weight_grad[weights.Index(k, c, j)] = row[j];
    }
  }
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
