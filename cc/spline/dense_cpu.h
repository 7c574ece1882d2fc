// Two short cuts through dense products, for when all the weights together are no wider than a few vectors
// on one side.
#pragma once

#include "cc/spline/operands_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

// Adds each slot's gathered inputs to its row of `to`.
template <typename T>
void AddBundle(const Slots<Device, T>& slots, const Bundle& bundle, Matrix<T> in, int64_t channels,
               T* scratch, Rows<T> to) {
  if (channels == 1) {
    const uint16_t* row = &slots.row_in_tile[bundle.begin] - 1;
    for (const Tap<T>*tap = &slots.taps[bundle.begin], *end = tap + bundle.taps; tap != end; ++tap) {
      *to(*(row += tap->StartsSlot())) += tap->basis * in.data[tap->Input() * in.row_stride];
    }
    return;
  }
  const Rows<T> gathered{scratch, RowStride<T>(channels)};
  ForEachChunk(slots, bundle, [&](Chunk chunk, const Tap<T>* tap, const Tap<T>* end) {
    const Tap<T>* const next = Gather(tap, end, in, channels, gathered);
    for (int64_t i = 0; i < chunk.slots; ++i) {
      T* __restrict__ const row = to(chunk.row_in_tile[i]);
      for (int64_t c = 0; c < channels; ++c) row[c] += gathered(i)[c];
    }
    return next;
  });
}

// With many input channels and few weights it is cheaper to multiply every input with every weight, and
// gather the narrow results. That table may be no larger than the input.
template <typename T>
bool PrefersMultiplyFirst(const Slots<Device, T>& slots, const Pass<T>& pass) {
  constexpr double kGatherCost = 6;  // of one value, in multiply-adds
  const double depth = pass.in.channels, columns = WholeVectors<T>(pass.out.channels);
  const double gather_first = (slots.slot_count * columns + slots.tap_count * kGatherCost) * depth;
  const double multiply_first =
      (pass.in.rows * depth * pass.weights.count + slots.tap_count * kGatherCost) * columns;
  return !pass.weight_grad && pass.weights.count * pass.out.channels <= pass.in.channels &&
         multiply_first < gather_first;
}

template <typename T>
void MultiplyFirst(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  const int64_t depth = pass.in.channels, columns = pass.out.channels, count = pass.weights.count;
  const int64_t inputs = pass.in.signals * pass.in.rows, stride = count * columns, tiles = slots.tiles.size();
  const Array<T> table = device.Allocate<T>(inputs, stride);
  constexpr int64_t kRows = 48;
  const WeightBlocks<T> weights(device, pass.weights, columns, CeilDiv(inputs, kRows) * count);
  ForRanges(device, inputs, kRows, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t k = 0; k < count; ++k) {
      Multiply<Result::kSet>({end - begin, depth, columns}, Matrix<T>{pass.in.Row(0, begin), depth},
                             weights.Get(k, 0, worker),
                             Rows<T>{&table[begin * stride + k * columns], stride});
    }
  });
  const Scratch<T> scratch(device, kChunkSlots * RowStride<T>(columns));
  device.ParallelFor(pass.in.signals * tiles, [&](int64_t unit, int worker) {
    const Tile& tile = slots.tiles[unit % tiles];
    const Rows<T> out{pass.out.Row(unit / tiles, tile.first_row), columns};
    std::fill_n(out.data, tile.rows * columns, 0);
    for (const Bundle& bundle : tile.bundles) {
      const Matrix<T> in{&table[unit / tiles * pass.in.rows * stride + bundle.weight * columns], stride};
      AddBundle(slots, bundle, in, columns, scratch[worker], out);
    }
  });
}

// The mirror image: with few channels in all the slots of a row, and most slots in use, one product with all
// the weights at once costs less than a shallow one for each.
template <typename T>
bool PrefersFullRows(const Slots<Device, T>& slots, const Pass<T>& pass) {
  constexpr int64_t kMostDepth = 256,
                    kSlotCost = 8;  // of reading and writing a slot's row, in steps of depth
  const int64_t depth = pass.weights.count * pass.in.channels;
  return depth <= kMostDepth && pass.out.rows * depth < slots.slot_count * (pass.in.channels + kSlotCost);
}

template <typename T>
void MultiplyFullRows(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  const Weights<T> weights = pass.weights;
  const int64_t channels = pass.in.channels, depth = weights.count * channels, columns = pass.out.channels;
  const int64_t tiles = slots.tiles.size(), stride = RowStride<T>(depth), own_stride = RowStride<T>(columns);
  const Scratch<T> tables(device, slots.tiles[0].rows * stride),
      scratch(device, kChunkSlots * RowStride<T>(channels));
  const Scratch<T> copies(device, pass.weight_grad ? kChunkSlots * own_stride : 0);
  const PackedMatrix<T> packed = pass.out.data ? PackStacked(device, weights) : PackedMatrix<T>{};

  const auto run_tile = [&](int64_t unit, int worker, T* stacked_grad) {
    const Tile& tile = slots.tiles[unit % tiles];
    const Rows<T> table{tables[worker], stride}, own{copies[worker], own_stride};
    std::fill_n(table.data, tile.rows * stride, 0);
    for (const Bundle& bundle : tile.bundles) {
      AddBundle(slots, bundle, {pass.in.Row(unit / tiles, 0), channels}, channels, scratch[worker],
                {table.data + bundle.weight * channels, stride});
    }
    for (int64_t row = 0; row < tile.rows; row += kChunkSlots) {
      const int64_t rows = Min(kChunkSlots, tile.rows - row);
      const int64_t at = (unit / tiles * pass.out.rows + tile.first_row + row) * columns;
      const Matrix<T> left{table(row), stride};
      // A few rows at a time, so that a wide result is written as a few sequential streams.
      for (int64_t i = 0, step = columns > 256 ? 6 : rows; pass.out.data && i < rows; i += step) {
        Multiply<Result::kSet>({Min(step, rows - i), depth, columns}, left.From(i, 0), packed.panels,
                               Rows<T>{pass.out.data + at + i * columns, columns});
      }
      if (!stacked_grad) continue;
      for (int64_t i = 0; i < rows; ++i) CopyPadded(pass.own + at + i * columns, columns, own(i));
      Multiply<Result::kAdd>({depth, rows, columns}, left.Transposed(), Panels<T>{own.data, own.stride},
                             Rows<T>{stacked_grad, columns});
    }
  };
  const Array<T> stacked_grad = pass.weight_grad ? device.Allocate<T>(weights.Size()) : nullptr;
  SumOverTasks(device, pass.in.signals * tiles, stacked_grad.get(), weights.Size(), run_tile);
  for (int64_t p = 0; pass.weight_grad && p < depth; ++p) {
    for (int64_t j = 0; j < columns; ++j) {
      pass.weight_grad[weights.Index(p / channels, p % channels, j)] = stacked_grad[p * columns + j];
    }
  }
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
