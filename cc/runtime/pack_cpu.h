// GEMM packing: copies a right-hand matrix into contiguous panels of columns, which Multiply reads in order.
#pragma once

#include "cc/runtime/gemm_cpu.h"
#include "cc/runtime/weights.h"

namespace tf_spline {
inline namespace TFS_TARGET {

// Transposes a square of vectors in registers, by interleaving its two halves log2(lanes) times.
template <typename T>
TFS_INLINE void TransposeSquare(Vector<T> (&rows)[kLanes<T>]) {
  constexpr int kHalf = kLanes<T> / 2;
  decltype(rows[0] < rows[0]) low;
  TFS_UNROLL for (int lane = 0; lane < kLanes<T>; ++lane) low[lane] = lane / 2 + lane % 2 * kLanes<T>;
  TFS_UNROLL for (int round = 1; round < kLanes<T>; round *= 2) {
    Vector<T> next[kLanes<T>];
    TFS_UNROLL for (int i = 0; i < kHalf; ++i) {
      next[2 * i] = __builtin_shuffle(rows[i], rows[i + kHalf], low);
      next[2 * i + 1] = __builtin_shuffle(rows[i], rows[i + kHalf], low + kHalf);
    }
    TFS_UNROLL for (int i = 0; i < kLanes<T>; ++i) rows[i] = next[i];
  }
}

// Copies a [depth, columns] matrix, one of whose strides is 1, into PackedSize values at `to`.
template <typename T>
Panels<T> Pack(Matrix<T> from, int64_t depth, int64_t columns, T* to) {
  const auto panels = Panels<T>::Packed(to, depth, columns);
  const auto at = [&](int64_t p, int64_t j) {
    return to + j / kPanelWidth<T> * panels.panel_stride + p * panels.row_stride + j % kPanelWidth<T>;
  };
  if (from.column_stride == 1) {
    for (int64_t p = 0; p < depth; ++p) {
      for (int64_t j = 0; j < columns; j += kLanes<T>) {
        Store(at(p, j), LoadFirst(from.From(p, j).data, Min<int64_t>(kLanes<T>, columns - j)));
      }
    }
    return panels;
  }
  for (int64_t j = 0; j < columns; j += kLanes<T>) {
    for (int64_t p = 0; p < depth; p += kLanes<T>) {
      const int count = Min<int64_t>(kLanes<T>, depth - p);
      Vector<T> square[kLanes<T>];
      TFS_UNROLL for (int i = 0; i < kLanes<T>; ++i) {
        square[i] = j + i < columns ? LoadFirst(from.From(p, j + i).data, count) : Vector<T>{};
      }
      TransposeSquare<T>(square);
      TFS_UNROLL for (int i = 0; i < kLanes<T>; ++i) {
        if (i < count) Store(at(p + i, j), square[i]);
      }
    }
  }
  return panels;
}

template <typename T>
struct PackedMatrix {
  Array<T> storage;
  Panels<T> panels;
};

// Packs a matrix of any layout in parallel: fill_row(p, row) writes its row p.
template <typename T, typename FillRow>
PackedMatrix<T> PackRows(const Device& device, int64_t depth, int64_t columns, FillRow fill_row) {
  const Array<T> storage = device.Allocate<T>(Panels<T>::PackedSize(depth, columns));
  T* const to = storage.get();
  const auto panels = Panels<T>::Packed(to, depth, columns);
  ForRanges(device, depth, CeilDiv(4 * kLoopGrain, columns), [&](int64_t begin, int64_t end, int) {
    std::vector<T> row(RoundUp(columns, panels.row_stride));
    for (int64_t p = begin; p < end; ++p) {
      fill_row(p, row.data());
      for (int64_t j = 0, panel = 0; j < columns; j += panels.row_stride, ++panel) {
        CopyPadded(&row[j], panels.row_stride, to + panel * panels.panel_stride + p * panels.row_stride);
      }
    }
  });
  return {storage, panels};
}

// Packs the weight matrices stacked vertically: [count * depth, columns].
template <typename T>
PackedMatrix<T> PackStacked(const Device& device, Weights<T> weights) {
  const int64_t depth = weights.Depth(), columns = weights.Columns();
  return PackRows<T>(device, weights.count * depth, columns, [&](int64_t p, T* row) {
    for (int64_t j = 0; j < columns; ++j) row[j] = weights.At(p / depth, p % depth, j);
  });
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
