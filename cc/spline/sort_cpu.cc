// Sorts taps into slots with two counting sorts: the edges by row, then each tile's taps by weight index.
// Taps are expanded from the pseudo-coordinates in small blocks, so only their sorted form reaches memory.
#include <algorithm>
#include <numeric>

#include "cc/runtime/target.h"
#include "cc/spline/slots_cpu.h"

namespace tf_spline::spline {
namespace {

constexpr int kBlockEdges = 16, kLookAhead = 32;
constexpr int64_t kMostTileRows = 512, kLeastTileRows = 128;

// Where the next tap of a weight index goes, and the slot and row of the last one.
struct alignas(16) Cursor {
  int32_t tap, last_row;
  int64_t last_slot;
};

template <typename T>
class TileSorter {
 public:
  TileSorter(const Taps<T>& taps, const Grouping& by_row, Slots<Device, T>& slots)
      : taps_(taps), by_row_(by_row), slots_(slots) {}

  void Sort(Tile& tile) {
    cursors_.resize(taps_.weights);
    basis_.resize(taps_.per_edge * kBlockEdges), index_.resize(basis_.size());
    Collect(tile);
    Count(tile);
    int32_t begin = EdgeBegin(tile.first_row) * taps_.per_edge;
    for (Bundle& bundle : tile.bundles) {
      Cursor& cursor = cursors_[bundle.weight];
      bundle.begin = begin, bundle.taps = cursor.tap;
      cursor = {begin, -1, begin - 1};
      begin += bundle.taps;
    }
    slots_.ids ? Place<true>() : Place<false>();
    for (Bundle& bundle : tile.bundles) {
      bundle.slots = cursors_[bundle.weight].last_slot + 1 - bundle.begin;
      tile.taps += bundle.taps, tile.slots += bundle.slots;
      cursors_[bundle.weight] = {};
    }
  }

 private:
  struct Edge {
    int32_t id, row, input;
    T scale;
  };

  int64_t EdgeBegin(int64_t row) const { return taps_.row ? by_row_.begin[row] : row; }

  // Reads all that is scattered in memory, asking for it well ahead so that the cache misses overlap.
  void Collect(const Tile& tile) {
    const int64_t first = EdgeBegin(tile.first_row), last = EdgeBegin(tile.first_row + tile.rows);
    const int dimensions = taps_.pseudo ? taps_.pseudo->grid.dimensions : 0;
    edges_.resize(last - first);
    pseudo_.resize(RoundUp(last - first, kBlockEdges) * dimensions);
    for (int64_t i = 0, row = tile.first_row; i < last - first; ++i) {
      const int32_t e = taps_.row ? by_row_.order[first + i] : first + i;
      if (taps_.row && first + i + kLookAhead < taps_.edges) {
        const int64_t later = by_row_.order[first + i + kLookAhead];
        if (taps_.input) __builtin_prefetch(taps_.input + later);
        if (taps_.scale) __builtin_prefetch(taps_.scale + later);
        if (taps_.pseudo) __builtin_prefetch(taps_.pseudo->values + later * dimensions);
      }
      while (EdgeBegin(row + 1) <= first + i) ++row;
      edges_[i] = {e, int32_t(row - tile.first_row), taps_.input ? taps_.input[e] : e,
                   taps_.scale ? taps_.scale[e] : 1};
      T* const to = pseudo_.data() + i / kBlockEdges * kBlockEdges * dimensions + i % kBlockEdges;
      for (int d = 0; d < dimensions; ++d)
        to[d * kBlockEdges] = taps_.pseudo->values[int64_t{e} * dimensions + d];
    }
  }

  // Calls visit(edge, basis, index, stride) for each collected edge, with tap s at [s * stride].
  template <typename Visit>
  TFS_INLINE void VisitEdges(Visit visit) {
    const int64_t count = edges_.size();
    if (!taps_.pseudo) {
      for (const Edge& edge : edges_) {
        visit(edge, taps_.basis + edge.id * taps_.per_edge, taps_.weight_index + edge.id * taps_.per_edge, 1);
      }
      return;
    }
    for (int64_t block = 0; block < count; block += kBlockEdges) {
      ExpandBlock(block);
      for (int i = 0; i < Min<int64_t>(kBlockEdges, count - block); ++i) {
        visit(edges_[block + i], &basis_[i], &index_[i], kBlockEdges);
      }
    }
  }

  __attribute__((noinline)) void ExpandBlock(int64_t block) {
    const Grid grid = taps_.pseudo->grid;
    WithDegree(grid, [&](auto degree) {
      ExpandTaps<degree(), kBlockEdges>(grid, &pseudo_[block * grid.dimensions], basis_.data(),
                                        index_.data());
    });
  }

  // Lists only the weight indices in use, so that the time does not grow with the size of the kernel.
  void Count(Tile& tile) {
    Cursor* const cursors = cursors_.data();
    const int64_t per_edge = taps_.per_edge;
    VisitEdges([&](const Edge&, const T*, const int32_t* index, int stride) {
      for (int64_t s = 0; s < per_edge; ++s) {
        if (__builtin_expect(cursors[index[s * stride]].tap++ == 0, false)) {
          tile.bundles.push_back({index[s * stride], 0, 0, 0});
        }
      }
    });
    std::sort(tile.bundles.begin(), tile.bundles.end(),
              [](const Bundle& a, const Bundle& b) { return a.weight < b.weight; });
  }

  template <bool kKeepIds>
  __attribute__((noinline)) void Place() {
    Cursor* const cursors = cursors_.data();
    Tap<T>* const sorted = slots_.taps.get();
    uint16_t* const row_in_tile = slots_.row_in_tile.get();
    const int64_t per_edge = taps_.per_edge;
    VisitEdges([&](const Edge edge, const T* basis, const int32_t* index, int stride) {
      const int32_t row = edge.row;
      for (int64_t s = 0; s < per_edge; ++s) {
        Cursor& cursor = cursors[index[s * stride]];
        const uint32_t starts = cursor.last_row != row;
        const int64_t tap = cursor.tap++, slot = cursor.last_slot += starts;
        cursor.last_row = row;
        __builtin_prefetch(sorted + tap + 8, 1);  // there are too many streams for the processor to notice
        sorted[tap] = {uint32_t(edge.input) * 2 + starts, basis[s * stride] * edge.scale};
        row_in_tile[slot] = row;
        if (kKeepIds) slots_.ids[tap] = edge.id * per_edge + s;
      }
    });
  }

  const Taps<T>& taps_;
  const Grouping& by_row_;
  Slots<Device, T>& slots_;
  std::vector<Cursor> cursors_;
  std::vector<Edge> edges_;
  std::vector<T> pseudo_, basis_;
  std::vector<int32_t> index_;
};

// A small graph stays whole, so that it reads the weights once; a large one gives each worker several tiles.
std::vector<Tile> CutIntoTiles(int64_t rows, int workers) {
  const int64_t wanted = rows <= kMostTileRows ? rows : rows / (4 * workers);
  const int64_t size = CeilDiv(rows, CeilDiv(rows, std::clamp(wanted, kLeastTileRows, kMostTileRows)));
  std::vector<Tile> tiles;
  for (int64_t first = 0; first < rows; first += size) tiles.push_back({first, Min(size, rows - first)});
  return tiles;
}

}  // namespace

template <typename Device, typename T>
Grouping Sorter<Device, T>::Group(const Device& device, const int32_t* row, int64_t edges, int64_t rows) {
  const Grouping grouping{device.template Allocate<int32_t>(edges),
                          device.template Allocate<int32_t>(rows + 2)};
  int32_t *const order = grouping.order.get(), *const begin = grouping.begin.get();
  // Counted two places ahead, so that filling row r moves begin[r + 1] to its final value.
  std::fill(begin, begin + rows + 2, 0);
  for (int64_t e = 0; e < edges; ++e) ++begin[int64_t{row[e]} + 2];
  std::partial_sum(begin, begin + rows + 2, begin);
  for (int64_t e = 0; e < edges; ++e) order[begin[int64_t{row[e]} + 1]++] = e;
  return grouping;
}

template <typename Device, typename T>
std::shared_ptr<const Slots<Device, T>> Sorter<Device, T>::Sort(const Device& device, const Taps<T>& taps,
                                                                bool keep_ids) {
  const auto slots = std::make_shared<Slots<Device, T>>();
  slots->tap_count = taps.edges * taps.per_edge;
  slots->tiles = CutIntoTiles(taps.rows, device.workers);
  slots->taps = device.template Allocate<Tap<T>>(slots->tap_count + kLookAheadTaps);
  std::fill_n(&slots->taps[slots->tap_count], kLookAheadTaps, Tap<T>{});
  slots->row_in_tile = device.template Allocate<uint16_t>(slots->tap_count);
  if (keep_ids) slots->ids = device.template Allocate<int32_t>(slots->tap_count);

  const Grouping by_row = taps.row ? Group(device, taps.row, taps.edges, taps.rows) : Grouping{};
  std::vector<TileSorter<T>> sorters(device.workers, TileSorter<T>(taps, by_row, *slots));
  device.ParallelFor(slots->tiles.size(),
                     [&](int64_t tile, int worker) { sorters[worker].Sort(slots->tiles[tile]); });
  for (const Tile& tile : slots->tiles)
    slots->slot_count += tile.slots, slots->bundle_count += tile.bundles.size();
  return slots;
}

template struct Sorter<Device, float>;
template struct Sorter<Device, double>;

}  // namespace tf_spline::spline
