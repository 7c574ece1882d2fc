// The CPU's plan holds only the edges, sorted by row. Every pass recomputes their taps, a block of edges at a
// time, which is faster than sorting the taps or even reading them from memory.
//
// A pass adds a row's edges in order, so a long row would lose precision, and keep one thread busy. Therefore
// a row keeps only its first kMaxRowEdges edges. The rest form the rows of an *overflow*, with a pass of its
// own.
#pragma once

#include "cc/runtime/target.h"
#include "cc/spline/slots.h"

namespace tf_spline::spline {

constexpr int kBlockEdges = 16;     // one AVX-512 vector of floats
constexpr int kLookAheadEdges = 8;  // the prefetch distance; the array of edges is padded by as many
constexpr int kMaxRowEdges = 512;   // for a relative error of at most about 1e-5 in float32

template <typename T>
struct Edge {
  int32_t id, row, input;
  T scale;
};

template <Isa kIsa, typename T>
struct Slots<Cpu<kIsa>, T> {
  Taps<T> taps;          // `edges` and `rows` count those that are here
  Array<int32_t> begin;  // of each row's edges
  Array<Edge<T>> edges;
  Array<T> pseudo;                        // [blocks, dimensions, kBlockEdges]
  std::shared_ptr<const Slots> overflow;  // or null
  std::vector<int32_t> continued_rows;    // ascending: the row that each of the overflow's rows continues

  int64_t TapCount() const { return taps.edges * taps.per_edge; }

  // The number of nonempty slots, for the cost model. Uniformly random taps would fill 1 - exp(-taps / slots)
  // of them. On meshes and point clouds, they collide more often.
  double EstimatedSlots() const {
    constexpr double kIndependentFraction = 0.45;  // a rough estimate
    const double all = double(taps.rows) * taps.weights, count = TapCount();
    return taps.row ? -all * std::expm1(-kIndependentFraction * count / all) : count;
  }
};

inline namespace TFS_TARGET {

// One worker's view of the taps.
template <typename T>
class TapReader {
 public:
  explicit TapReader(const Slots<Device, T>& slots)
      : slots_(slots), basis_(slots.taps.per_edge * kBlockEdges), index_(basis_.size()) {}

  // Calls visit(edge, basis, index, ahead) for the edges of these rows. Tap s is at [s * kBlockEdges],
  // unscaled. `ahead` is a later edge, whose input is worth prefetching.
  template <typename Visit>
  TFS_INLINE void ForEachEdge(int64_t first_row, int64_t end_row, Visit visit) {
    const Edge<T>* const edges = slots_.edges.get();
    const T* const basis = basis_.data();
    const int32_t* const index = index_.data();
    for (int64_t i = slots_.begin[first_row], end = slots_.begin[end_row]; i < end;) {
      const int64_t block = i / kBlockEdges * kBlockEdges;
      if (block != expanded_) Expand(block);
      for (const int64_t stop = Min(end, block + kBlockEdges); i < stop; ++i) {
        visit(edges[i], basis + (i - block), index + (i - block), edges[i + kLookAheadEdges]);
      }
    }
  }

 private:
  __attribute__((noinline)) void Expand(int64_t block) {
    const Taps<T>& taps = slots_.taps;
    expanded_ = block;
    if (taps.pseudo) {
      const Grid grid = taps.pseudo->grid;
      return WithDegree(grid, [&](auto degree) {
        ExpandTaps<degree(), kBlockEdges>(grid, &slots_.pseudo[block * grid.dimensions], basis_.data(),
                                          index_.data());
      });
    }
    for (int64_t i = 0; i < Min<int64_t>(kBlockEdges, taps.edges - block); ++i) {
      for (int64_t s = 0, tap = slots_.edges[block + i].id * taps.per_edge; s < taps.per_edge; ++s, ++tap) {
        basis_[s * kBlockEdges + i] = taps.basis[tap], index_[s * kBlockEdges + i] = taps.weight_index[tap];
      }
    }
  }

  const Slots<Device, T>& slots_;
  std::vector<T> basis_;
  std::vector<int32_t> index_;
  int64_t expanded_ = -1;
};

// Partitions the rows of all signals, concatenated, into `runs` of about equal work, counted as edges plus
// rows. Returns the first row of `run`.
template <typename T>
int64_t RunBegin(const Slots<Device, T>& slots, int64_t signals, int64_t run, int64_t runs) {
  const int64_t rows = slots.taps.rows, signal = signals * run / runs;
  const int64_t work = (slots.taps.edges + rows) * (signals * run % runs) / runs;
  const int32_t* const begin = slots.begin.get();
  const auto is_earlier = [&](const int32_t& edges_before) {
    const int64_t rows_before = &edges_before - begin;
    return edges_before + rows_before < work;
  };
  return signal * rows + (std::partition_point(begin, begin + rows, is_earlier) - begin);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
