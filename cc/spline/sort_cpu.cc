// Sorts edges by row into CSR form, with a stable, parallel counting sort: each thread counts a chunk of the
// edges, a prefix sum turns the counts into offsets, and each thread scatters its chunk.
#include <numeric>
#include <utility>

#include "cc/spline/slots_cpu.h"

namespace tf_spline::spline {

template <typename Device, typename T>
Grouping Sorter<Device, T>::GroupSorted(const Device& device, const int32_t* row, int64_t edges,
                                        int64_t rows) {
  const Grouping grouping{nullptr, device.template Allocate<int32_t>(rows + 1)};
  int32_t* const begin = grouping.begin.get();
  std::fill_n(begin, rows + 1, 0);
  for (int64_t e = 0; e < edges; ++e) begin[(row ? row[e] : e) + 1] = e + 1;
  std::inclusive_scan(begin, begin + rows + 1, begin, Max<int32_t>);
  return grouping;
}

template <typename Device, typename T>
Grouping Sorter<Device, T>::Group(const Device& device, const int32_t* row, int64_t edges, int64_t rows) {
  const Grouping grouping{device.template Allocate<int32_t>(edges),
                          device.template Allocate<int32_t>(rows + 1)};
  int32_t *const order = grouping.order.get(), *const begin = grouping.begin.get();
  // Each chunk has a counter per row, so it must be long enough to amortise them.
  const int64_t chunks = std::clamp<int64_t>(edges / Max(2 * rows, 4 * kLoopGrain), 1, device.workers);
  const int64_t length = CeilDiv(edges, chunks);
  const Scratch<int32_t> counters(device, rows, chunks);
  ForRanges(device, edges, length, [&](int64_t first, int64_t last, int) {
    int32_t* const count = counters[first / length];
    std::fill_n(count, rows, 0);
    for (int64_t e = first; e < last; ++e) ++count[row[e]];
  });
  int32_t sum = 0;
  for (int64_t r = 0; r < rows; ++r) {
    begin[r] = sum;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) sum += std::exchange(counters[chunk][r], sum);
  }
  begin[rows] = sum;
  ForRanges(device, edges, length, [&](int64_t first, int64_t last, int) {
    int32_t* const next = counters[first / length];
    for (int64_t e = first; e < last; ++e) order[next[row[e]]++] = e;
  });
  return grouping;
}

namespace {

// Copies the edges into the order of their rows.
template <typename T>
std::shared_ptr<Slots<Device, T>> GatherEdges(const Device& device, Taps<T> taps, const Grouping& by_row,
                                              int64_t rows) {
  taps.rows = rows, taps.edges = by_row.begin[rows];
  const int64_t dimensions = taps.pseudo ? taps.pseudo->grid.dimensions : 0;
  const int64_t padded = RoundUp(taps.edges + kLookAheadEdges, kBlockEdges);
  const auto slots = std::make_shared<Slots<Device, T>>(Slots<Device, T>{
      taps, by_row.begin, device.Allocate<Edge<T>>(padded), device.Allocate<T>(padded, dimensions)});
  const int32_t* const order = by_row.order.get();
  const T* const from = taps.pseudo ? taps.pseudo->values : nullptr;
  Edge<T>* const edges = slots->edges.get();
  T* const pseudo = slots->pseudo.get();
  ForRanges(device, padded, RoundUp(Grain(padded, 1), kBlockEdges), [=](int64_t first, int64_t last, int) {
    for (int64_t block = first; block < last; block += kBlockEdges) {
      int32_t ids[kBlockEdges];
      for (int i = 0; i < kBlockEdges; ++i) ids[i] = Min(block + i, taps.edges - 1);
      for (int i = 0; order && i < kBlockEdges; ++i) ids[i] = order[ids[i]];
      for (int i = 0; i < kBlockEdges; ++i) {
        const int32_t e = ids[i];
        edges[block + i] = {e, taps.row ? taps.row[e] : e, taps.input ? taps.input[e] : e,
                            taps.scale ? taps.scale[e] : 1};
      }
      for (int64_t d = 0; d < dimensions; ++d) {
        T* const to = pseudo + block * dimensions + d * kBlockEdges;
        for (int i = 0; i < kBlockEdges; ++i) to[i] = from[ids[i] * dimensions + d];
      }
    }
  });
  return slots;
}

// Moves the edges past the first kMaxRowEdges of each row to an overflow.
template <typename T>
std::shared_ptr<Slots<Device, T>> GatherEdgesWithOverflow(const Device& device, const Taps<T>& taps) {
  const int32_t *const order = taps.by_row->order.get(), *const begin = taps.by_row->begin.get();
  const auto allocate = [&](int64_t rows) {
    const Grouping grouping{device.Allocate<int32_t>(taps.edges), device.Allocate<int32_t>(rows + 1)};
    grouping.begin[0] = 0;
    return grouping;
  };
  const auto fill_row = [&](const Grouping& to, int64_t row, int64_t first, int64_t end) {
    int32_t next = to.begin[row];
    for (int64_t i = first; i < Min(end, first + kMaxRowEdges); ++i) to.order[next++] = order ? order[i] : i;
    to.begin[row + 1] = next;
  };
  const Grouping kept = allocate(taps.rows), moved = allocate(taps.edges / kMaxRowEdges);
  std::vector<int32_t> continued_rows;
  for (int64_t row = 0; row < taps.rows; ++row) {
    const int64_t end = begin[row + 1];
    fill_row(kept, row, begin[row], end);
    for (int64_t first = int64_t{begin[row]} + kMaxRowEdges; first < end; first += kMaxRowEdges) {
      fill_row(moved, continued_rows.size(), first, end);
      continued_rows.push_back(row);
    }
  }
  const auto slots = GatherEdges(device, taps, kept, taps.rows);
  const auto overflow = GatherEdges(device, taps, moved, continued_rows.size());
  for (int32_t row = 0; row < overflow->taps.rows; ++row) {
    for (int32_t i = moved.begin[row]; i < moved.begin[row + 1]; ++i) overflow->edges[i].row = row;
  }
  slots->overflow = overflow;
  slots->continued_rows = std::move(continued_rows);
  return slots;
}

}  // namespace

template <typename Device, typename T>
std::shared_ptr<const Slots<Device, T>> Sorter<Device, T>::Sort(const Device& device, const Taps<T>& taps) {
  if (!taps.row)
    return GatherEdges(device, taps, GroupSorted(device, nullptr, taps.edges, taps.rows), taps.rows);
  const int32_t* const begin = taps.by_row->begin.get();
  int32_t longest = 0;
  for (int64_t row = 0; row < taps.rows; ++row) longest = Max(longest, begin[row + 1] - begin[row]);
  return longest > kMaxRowEdges ? GatherEdgesWithOverflow(device, taps)
                                : GatherEdges(device, taps, *taps.by_row, taps.rows);
}

template struct Sorter<Device, float>;
template struct Sorter<Device, double>;

}  // namespace tf_spline::spline
