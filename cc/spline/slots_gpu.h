// The engine's data on the GPU. Taps are not summed into slots: tensor cores multiply a tap faster than
// memory delivers it.
//
// All edges in one *cell* of the grid use the same weight matrices, so their messages are one GEMM, of depth
// taps * channels. Hence edges are sorted, and never taps. An edge's *position* is its index when sorted by
// row. A *tile* is a range of positions, which bounds the scratch memory, and each tile is sorted by cell.
//
// An edge's *number* says where its message goes. With several tiles it is the position. With a single tile
// it is the edge's id, which does not depend on the rows, so the forward and backward passes share one sort
// by cell.
//
// Explicit taps share no cells, so each counts as an edge with one tap.
#pragma once

#include "cc/runtime/target.h"
#include "cc/spline/slots.h"

namespace tf_spline::spline {

struct SortedEdges {
  int32_t *input, *row, *number;

  __device__ SortedEdges From(int first) const { return {input + first, row + first, number + first}; }
};

// The edges sorted by row, as CSR. Each input edge counts as `copies` edges, which is above 1 only for
// explicit taps. A null array is the identity.
struct RowOrder {
  const int32_t *order, *begin, *row;
  int32_t copies;

  __device__ int32_t InputEdge(int32_t position) const {
    return order ? order[position / copies] : position / copies;
  }
  __device__ int32_t Id(int32_t position) const { return InputEdge(position) * copies + position % copies; }
  __device__ int32_t Row(int32_t position) const {
    return row ? row[InputEdge(position)] : InputEdge(position);
  }
  __device__ int32_t First(int64_t of_row) const { return (begin ? begin[of_row] : of_row) * copies; }
};

// Consecutive sorted edges of one cell.
struct Piece {
  int cell, first, edges;
};

template <typename T>
struct GpuTile {
  Grid grid;
  RowOrder row_order;
  const T* scale;  // of the input edges, or null
  SortedEdges edges;
  const T* basis;  // [taps, all_edges], sorted; with a scale, that follows as one more tap
  int64_t all_edges;
  const int32_t* cell_begin;  // [cells + 1], in `edges`
  int cells;
  int first, count;             // a range of both the positions and the sorted edges
  int64_t first_row, last_row;  // the next tile starts with this one's last row
  bool is_only_tile;

  __device__ int32_t NumberAt(int32_t position) const {
    return is_only_tile ? row_order.Id(position) : position;
  }
  __device__ int32_t IdOf(int32_t number) const { return is_only_tile ? number : row_order.Id(number); }

  __device__ const T* Basis(int tap, int from) const { return basis + tap * all_edges + from; }
  __device__ const T* SortedScale(int from) const { return Basis(grid.taps, from); }

  // Pieces of `size` edges are numbered without a prefix sum, by reserving one spare number per cell. Unused
  // numbers are empty pieces.
  TFS_INLINE int64_t Pieces(int size) const { return count / size + cells; }
  __device__ int FirstPiece(int cell, int size) const { return (cell_begin[cell] - first) / size + cell; }

  __device__ Piece PieceOf(int cell, int number_in_cell, int size) const {
    const int64_t start = cell_begin[cell] + int64_t{number_in_cell} * size;
    return {cell, int(start), int(Min<int64_t>(cell_begin[cell + 1] - start, size))};
  }

  __device__ Piece FindPiece(int number, int size) const {
    int low = 0, high = cells;
    while (high - low > 1) {
      const int middle = (low + high) / 2;
      if (FirstPiece(middle, size) <= number) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return PieceOf(low, number - FirstPiece(low, size), size);
  }
};

template <typename T>
struct Slots<Gpu, T> {
  Array<int32_t> edges;
  Array<T> basis;
  Array<int32_t> cell_begin;
  std::vector<GpuTile<T>> tiles;
};

// Adds the tile's part of pass.weight_grad to that of the earlier tiles.
template <typename T>
void AddWeightGrad(const Gpu& device, const GpuTile<Full<T>>& tile, const Pass<T>& pass);

}  // namespace tf_spline::spline
