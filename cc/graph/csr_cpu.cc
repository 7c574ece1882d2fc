// Where all values are near their rows, as in a batch of small graphs, a row is a few words of bits, which
// sort the values and drop repeats at no cost. Otherwise a counting sort goes by row, and each row drops its
// repeats, so that only the few values left need sorting.
#include <algorithm>
#include <numeric>

#include "cc/graph/csr.h"
#include "cc/runtime/target.h"

namespace tf_spline::graph {

namespace {

constexpr int64_t kRowGrain = 512;

// Bit b of a row stands for the value row - reach + b.
Csr GroupInBits(const Device& device, const Pair* pairs, int64_t count, int64_t rows, int64_t reach,
                int64_t words) {
  std::vector<uint64_t> storage((rows + 1) * words);
  uint64_t* const bits = storage.data() + words;  // leaves a row for kNone
  // Neighbouring pairs often share a word and would wait for each other, so distant ones go side by side.
  constexpr int64_t kInterleave = 4;
  for (int64_t i = 0, distance = CeilDiv(count, kInterleave); i < distance; ++i) {
    for (int64_t j = 0; j < kInterleave; ++j) {
      const Pair pair = pairs[Min(i + j * distance, count - 1)];
      const uint64_t bit = (pair.value - int64_t{pair.row} + reach) * (pair.row != kNone);
      bits[pair.row * words + int64_t(bit / 64)] |= uint64_t{1} << bit % 64;
    }
  }
  const auto begin = device.Allocate<int64_t>(rows + 1);
  for (int64_t row = 0; row < rows; ++row) {
    begin[row] = 0;
    for (int64_t word = 0; word < words; ++word) begin[row] += __builtin_popcountll(bits[row * words + word]);
  }
  CsrOps<Device>::PrefixSum(device, begin.get(), rows);
  const auto values = device.Allocate<int32_t>(begin[rows]);
  for (int64_t row = 0, i = 0; row < rows; ++row) {
    for (int64_t word = 0; word < words; ++word) {
      for (uint64_t left = bits[row * words + word]; left; left &= left - 1) {
        values[i++] = row - reach + 64 * word + __builtin_ctzll(left);
      }
    }
  }
  return {begin, values};
}

Csr GroupByCounting(const Device& device, const Pair* pairs, int64_t count, int64_t rows, int64_t limit) {
  // Row r, from kNone on, fills at next[r + 1], and so ends up between next[r] and next[r + 1].
  std::vector<int64_t> next(rows + 2);
  for (int64_t i = 0; i < count; ++i) ++next[int64_t{pairs[i].row} + 1];
  CsrOps<Device>::PrefixSum(device, next.data(), rows + 1);
  const auto by_row = device.Allocate<int32_t>(count);
  for (int64_t i = 0; i < count; ++i) by_row[next[int64_t{pairs[i].row} + 1]++] = pairs[i].value;

  const auto begin = device.Allocate<int64_t>(rows + 1);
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

  CsrOps<Device>::PrefixSum(device, begin.get(), rows);
  const auto values = device.Allocate<int32_t>(begin[rows]);
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(by_row.get() + next[row], begin[row + 1] - begin[row], values.get() + begin[row]);
  }
  return {begin, values};
}

}  // namespace

template <typename Device>
Csr CsrOps<Device>::FromPairs(const Device& device, const Pair* pairs, int64_t count, int64_t rows,
                              int64_t limit) {
  int32_t reach = 0;
  for (int64_t i = 0; i < count; ++i) {
    reach = Max(reach, std::abs(pairs[i].value - Max(pairs[i].row, 0)) * (pairs[i].row != kNone));
  }
  const int64_t words = reach / 32 + 1;
  return rows * words <= count ? GroupInBits(device, pairs, count, rows, reach, words)
                               : GroupByCounting(device, pairs, count, rows, limit);
}

template <typename Device>
void CsrOps<Device>::PrefixSum(const Device&, int64_t* values, int64_t count) {
  values[count] = 0;
  std::exclusive_scan(values, values + count + 1, values, int64_t{0});
}

template struct CsrOps<Device>;

}  // namespace tf_spline::graph
