// A single-threaded, register-blocked GEMM for small operands that are already in cache.
//
// A block of the result stays in registers while the left matrix is broadcast value by value against vectors
// of the right one. Unlike a BLAS, this scatters each row of the result to an address that the caller gives,
// and leaves packing to the caller.
#pragma once

#include "cc/runtime/vector_cpu.h"

namespace tf_spline {
inline namespace TFS_TARGET {

template <typename T>
struct Matrix {
  const T* data;
  int64_t row_stride, column_stride = 1;

  Matrix Transposed() const { return {data, column_stride, row_stride}; }
  Matrix From(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// A register block of kBlockRows x kPanelVectors sums takes 3/4 of the vector registers, which leaves enough
// for the operands. A narrower panel has room for more rows, and the last few rows take a shorter block.
constexpr int kPanelVectors = kRegisters / 8;
constexpr int kBlockRows = 6, kNarrowBlockRows = 8, kTailBlockRows = 4;
constexpr int kRowMultiple = 24;  // their least common multiple: so many rows fill whole blocks of any kind

template <typename T>
constexpr int kPanelWidth = kPanelVectors * kLanes<T>;

// A right-hand matrix as panels of kPanelWidth columns. Rows are readable up to a whole vector.
template <typename T>
struct Panels {
  const T* data;
  int64_t row_stride, panel_stride = kPanelWidth<T>;

  Panels FromRow(int64_t row) const { return {data + row * row_stride, row_stride, panel_stride}; }

  // The layout in which each panel is contiguous.
  static Panels Packed(const T* data, int64_t depth, int64_t columns) {
    const int64_t width = Min<int64_t>(RoundUpToVectors<T>(columns), kPanelWidth<T>);
    return {data, width, depth * width};
  }
  static int64_t PackedSize(int64_t depth, int64_t columns) {
    return CeilDiv(columns, kPanelWidth<T>) * Packed(nullptr, depth, columns).panel_stride;
  }
};

// With several segments, the left matrix continues `segment_stride` further on after each `depth` columns.
struct GemmSize {
  int64_t rows, depth, columns;
  int64_t segments = 1, segment_stride = 0;
};

enum class Result { kSet, kAdd };

// One block of at most kRows rows and exactly kVectors vectors, the last of which may be cut short.
template <Result kResult, int kRows, int kVectors, typename T, typename RowOf>
TFS_INLINE void MultiplyBlock(GemmSize size, Matrix<T> left, Panels<T> right, RowOf row_of) {
  const T* left_row[kRows];
  TFS_UNROLL for (int i = 0; i < kRows; ++i) left_row[i] = left.From(Min<int64_t>(i, size.rows - 1), 0).data;
  Vector<T> sum[kRows][kVectors] = {};
  const T* right_row = right.data;
  for (int64_t segment = 0; segment < size.segments; ++segment) {
    _Pragma("GCC unroll 2") for (int64_t p = 0, at = segment * size.segment_stride; p < size.depth; ++p) {
      Vector<T> factor[kVectors];
      TFS_UNROLL for (int v = 0; v < kVectors; ++v) factor[v] = Load(right_row + v * kLanes<T>);
      TFS_UNROLL for (int i = 0; i < kRows; ++i) {
        TFS_UNROLL for (int v = 0; v < kVectors; ++v) sum[i][v] += left_row[i][at] * factor[v];
      }
      at += left.column_stride, right_row += right.row_stride;
    }
  }
  const int tail = size.columns - (kVectors - 1) * kLanes<T>;
  TFS_UNROLL for (int i = 0; i < kRows; ++i) {
    if (i >= size.rows) break;
    T* const row = row_of(i);
    TFS_UNROLL for (int v = 0; v < kVectors; ++v) {
      T* const to = row + v * kLanes<T>;
      if (v < kVectors - 1 || __builtin_expect(tail == kLanes<T>, true)) {
        Store(to, kResult == Result::kAdd ? Load(to) + sum[i][v] : sum[i][v]);
      } else {
        StoreFirst(to, kResult == Result::kAdd ? LoadFirst(to, tail) + sum[i][v] : sum[i][v], tail);
      }
    }
  }
}

template <Result kResult, int kVectors, typename T, typename RowOf>
__attribute__((noinline)) void MultiplyPanel(GemmSize size, Matrix<T> left, Panels<T> right, RowOf row_of,
                                             int64_t column) {
  constexpr int kRows = kVectors == kPanelVectors ? kBlockRows : kNarrowBlockRows;
  for (int64_t i = 0; i < size.rows;) {
    GemmSize block = size;
    block.rows -= i;
    const auto block_row = [&](int row) { return row_of(i + row) + column; };
    // 7 or 8 rows take two tail blocks, where a full block would leave a nearly empty one.
    if (block.rows <= kTailBlockRows ||
        (kRows == kBlockRows && block.rows <= 2 * kTailBlockRows && block.rows > kBlockRows)) {
      MultiplyBlock<kResult, kTailBlockRows, kVectors>(block, left.From(i, 0), right, block_row);
      i += kTailBlockRows;
    } else {
      MultiplyBlock<kResult, kRows, kVectors>(block, left.From(i, 0), right, block_row);
      i += kRows;
    }
  }
}

// Writes or adds row i of left @ right to the address row_of(i).
template <Result kResult, typename T, typename RowOf>
void Multiply(GemmSize size, Matrix<T> left, Panels<T> right, RowOf row_of) {
  for (int64_t j = 0; j < size.columns; j += kPanelWidth<T>, right.data += right.panel_stride) {
    GemmSize panel = size;
    panel.columns = Min<int64_t>(kPanelWidth<T>, size.columns - j);
    WithConstant<kPanelVectors>(CeilDiv(panel.columns, kLanes<T>), [&](auto vectors) {
      MultiplyPanel<kResult, vectors()>(panel, left, right, row_of, j);
    });
  }
}

// The rows of an ordinary matrix, as a `row_of`.
template <typename T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator()(int64_t row) const { return data + row * stride; }
};

}  // namespace TFS_TARGET
}  // namespace tf_spline
