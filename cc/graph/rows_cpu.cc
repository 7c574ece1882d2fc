// A counting sort by row. Each row then drops its repeats, so that only the few values left need sorting.
#include <algorithm>
#include <numeric>

#include "cc/graph/rows.h"
#include "cc/runtime/target.h"

namespace tf_spline::graph {

template <typename Device>
Rows Tables<Device>::Group(const Device& device, const Pair* pairs, int64_t count, int64_t rows,
                           int64_t limit) {
  constexpr int64_t kRowGrain = 512;
  // Row r, from kNone on, fills at next[r + 1], and so ends up between next[r] and next[r + 1].
  std::vector<int64_t> next(rows + 2);
  for (int64_t i = 0; i < count; ++i) ++next[int64_t{pairs[i].row} + 1];
  SumBefore(device, next.data(), rows + 1);
  const auto by_row = device.template Allocate<int32_t>(count);
  for (int64_t i = 0; i < count; ++i) by_row[next[int64_t{pairs[i].row} + 1]++] = pairs[i].value;

  const auto begin = device.template Allocate<int64_t>(rows + 1);
  std::vector<std::vector<int32_t>> last_row_of_worker(device.workers);
  ForRanges(device, rows, kRowGrain, [&](int64_t first, int64_t last, int worker) {
    std::vector<int32_t>& last_row = last_row_of_worker[worker];
    last_row.resize(limit, kNone);
    for (int32_t row = first; row < last; ++row) {
      int32_t *const start = by_row.get() + next[row], *const stop = by_row.get() + next[row + 1],
                     *kept = start;
      for (const int32_t* from = start; from < stop; ++from) {
        const int32_t value = *kept = *from;
        kept += last_row[value] != row;
        last_row[value] = row;
      }
      if (!std::is_sorted(start, kept)) std::sort(start, kept);
      begin[row] = kept - start;
    }
  });

  const int64_t size = SumBefore(device, begin.get(), rows);
  const auto values = device.template Allocate<int32_t>(size);
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(by_row.get() + next[row], begin[row + 1] - begin[row], values.get() + begin[row]);
  }
  return {begin, values, size};
}

template <typename Device>
int64_t Tables<Device>::SumBefore(const Device&, int64_t* values, int64_t count) {
  values[count] = 0;
  std::exclusive_scan(values, values + count + 1, values, int64_t{0});
  return values[count];
}

template struct Tables<Device>;

}  // namespace tf_spline::graph
