// Two short cuts through dense products, for when all the weights together are narrow on one side.
#pragma once

#include "cc/spline/stream_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kDenseRows = 48;

// Multiplies every input with every weight, and gathers the results. That table may not be much larger than
// the features.
template <typename T>
bool PrefersMultiplyFirst(const Slots<Device, T>& slots, const Pass<T>& pass) {
  const Costs<T> costs(slots, pass);
  const double inputs = pass.in.signals * pass.in.rows;
  const int64_t width = pass.weights.count * pass.out.channels;
  const double reading = inputs * width * sizeof(T) < (1 << 20) ? 1.5 : 15;  // a vector, in cache or not
  const double cost = inputs * (costs.depth + 4) * CeilDiv(width, kLanes<T>) / 2 +
                      costs.taps * (3 + reading * costs.out_vectors);
  return !pass.weight_grad && inputs * width <= 4.0 * (pass.in.Size() + pass.out.Size()) &&
         cost < costs.Streaming();
}

template <typename T>
void MultiplyFirst(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  const Weights<T> weights = pass.weights;
  const int64_t depth = pass.in.channels, columns = pass.out.channels, stride = weights.count * columns;
  const int64_t inputs = pass.in.signals * pass.in.rows, strips = CeilDiv(pass.out.rows, kDenseRows);
  const PackedMatrix<T> side_by_side = PackRows<T>(device, depth, stride, [&](int64_t p, T* row) {
    for (int64_t k = 0; k < weights.count; ++k) {
      for (int64_t j = 0; j < columns; ++j) *row++ = weights.At(k, p, j);
    }
  });
  const Array<T> table = device.Allocate<T>(inputs * stride + kLanes<T>);
  std::fill_n(&table[inputs * stride], kLanes<T>, 0);  // whole vectors are read, and the surplus dropped
  ForRanges(device, inputs, RoundUp(CeilDiv(16 * kLoopGrain, depth * stride), 24),
            [&](int64_t begin, int64_t end, int) {
              Multiply<Result::kSet>({end - begin, depth, stride}, Matrix<T>{pass.in.Row(0, begin), depth},
                                     side_by_side.panels, Rows<T>{&table[begin * stride], stride});
            });

  const int64_t width = WholeVectors<T>(columns), taps = slots.taps.per_edge * kBlockEdges;
  const Scratch<T> scratch(device, kDenseRows * width);
  std::vector<TapReader<T>> readers(device.workers, TapReader<T>(slots));
  device.ParallelFor(pass.in.signals * strips, [&](int64_t task, int worker) {
    const int64_t signal = task / strips, first = task % strips * kDenseRows;
    const int64_t rows = Min(kDenseRows, pass.out.rows - first);
    const Rows<T> products{&table[signal * pass.in.rows * stride], stride}, sums{scratch[worker], width};
    std::fill_n(sums.data, rows * width, 0);
    readers[worker].ForEachEdge(first, first + rows,
                                [=](const Edge<T>& edge, const T* basis, const int32_t* index) {
                                  const T* const from = products(edge.input);
                                  T* const to = sums(edge.row - first);
                                  for (int64_t j = 0; j < columns; j += kLanes<T>) {
                                    Vector<T> sum{};
                                    for (int64_t s = 0; s < taps; s += kBlockEdges)
                                      sum += basis[s] * Load(from + index[s] * columns + j);
                                    Store(to + j, Load(to + j) + edge.scale * sum);
                                  }
                                });
    for (int64_t i = 0; i < rows; ++i) std::copy_n(sums(i), columns, pass.out.Row(signal, first + i));
  });
}

// The mirror image: a row has room for all its slots, used or not, and meets all the weights in one product.
// A slot takes whole vectors, unless it is so narrow that its values are summed one by one.
constexpr int kMostScalars = 4;

template <typename T>
int64_t SlotWidth(int64_t channels) {
  return channels <= kMostScalars ? channels : WholeVectors<T>(channels);
}

template <typename T>
bool PrefersFullRows(const Slots<Device, T>& slots, const Pass<T>& pass) {
  constexpr int64_t kMostDepth = 1024;
  const Costs<T> costs(slots, pass);
  const int64_t depth = pass.weights.count * SlotWidth<T>(pass.in.channels);
  const double filling =
      costs.taps * (2 + (costs.depth <= kMostScalars ? costs.depth : 1.5 * costs.in_vectors));
  const double products = (costs.rows + 8) * depth * (0.2 + 0.6 * costs.products * costs.out_vectors);
  return depth <= kMostDepth && filling + products < costs.Streaming();
}

// kScalars is 0 for slots of vectors.
template <int kScalars, typename T>
__attribute__((noinline)) void FillRows(TapReader<T>& reader, int64_t per_edge, Features<const T> in,
                                        int64_t first_row, int64_t rows, Rows<T> table) {
  const int64_t channels = kScalars ? kScalars : in.channels, width = SlotWidth<T>(channels);
  const int64_t taps = per_edge * kBlockEdges;
  std::fill_n(table.data, rows * table.stride, 0);
  reader.ForEachEdge(
      first_row, first_row + rows, [=](const Edge<T>& edge, const T* basis, const int32_t* index) {
        const T* const from = in.data + edge.input * channels;
        T* const row = table(edge.row - first_row);
        __builtin_prefetch(in.data + (&edge)[kLookAheadEdges].input * channels);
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
      });
}

template <typename T>
void MultiplyFullRows(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  const Weights<T> weights = pass.weights;
  const int64_t channels = pass.in.channels, width = SlotWidth<T>(channels), depth = weights.count * width;
  const int64_t columns = pass.out.channels, strips = CeilDiv(pass.out.rows, kDenseRows);
  const Scratch<T> tables(device, kDenseRows * RowStride<T>(depth));
  const Scratch<T> copies(device, pass.weight_grad ? kDenseRows * RowStride<T>(columns) : 0);
  std::vector<TapReader<T>> readers(device.workers, TapReader<T>(slots));
  const PackedMatrix<T> stacked =
      PackRows<T>(device, pass.out.data ? depth : 0, columns, [&](int64_t p, T* row) {
        const int64_t k = p / width, c = p % width;
        for (int64_t j = 0; j < columns; ++j) row[j] = c < channels ? weights.At(k, c, j) : 0;
      });

  const auto run_strip = [&](int64_t task, int worker, T* stacked_grad) {
    const int64_t signal = task / strips, first = task % strips * kDenseRows;
    const int64_t rows = Min(kDenseRows, pass.out.rows - first),
                  at = (signal * pass.out.rows + first) * columns;
    const Rows<T> table{tables[worker], RowStride<T>(depth)}, own{copies[worker], RowStride<T>(columns)};
    WithConstant<kMostScalars + 1>(channels, [&](auto known) {
      FillRows<known() % (kMostScalars + 1), T>(readers[worker], slots.taps.per_edge,
                                                {pass.in.Row(signal, 0), 1, pass.in.rows, channels}, first,
                                                rows, table);
    });
    const Matrix<T> left{table.data, table.stride};
    // A few rows at a time, so that a wide result is written as a few sequential streams.
    for (int64_t i = 0, step = columns > 256 ? 6 : rows; pass.out.data && i < rows; i += step) {
      Multiply<Result::kSet>({Min(step, rows - i), depth, columns}, left.From(i, 0), stacked.panels,
                             Rows<T>{pass.out.data + at + i * columns, columns});
    }
    if (!stacked_grad) return;
    for (int64_t i = 0; i < rows; ++i) CopyPadded(pass.own + at + i * columns, columns, own(i));
    Multiply<Result::kAdd>({depth, rows, columns}, left.Transposed(), Panels<T>{own.data, own.stride},
                           Rows<T>{stacked_grad, columns});
  };
  const Array<T> stacked_grad = pass.weight_grad ? device.Allocate<T>(depth, columns) : nullptr;
  SumOverTasks(device, pass.in.signals * strips, stacked_grad.get(), depth * columns, run_strip);
  for (int64_t k = 0; pass.weight_grad && k < weights.count; ++k) {
    for (int64_t c = 0; c < channels; ++c) {
      const T* const row = &stacked_grad[(k * width + c) * columns];
      for (int64_t j = 0; j < columns; ++j) pass.weight_grad[weights.Index(k, c, j)] = row[j];
    }
  }
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
