// COO to CSR on the CPU. If the matrix is banded, as for a batch of small graphs, each row is a short bitset,
// which sorts the values and removes duplicates at no cost. Otherwise a counting sort goes by row, and each
// row removes its duplicates, so that only the few values left need sorting.
#include <algorithm>
#include <numeric>

#include "cc/graph/csr.h"
#include "cc/runtime/target.h"

namespace tf_spline::graph {

namespace {

constexpr int64_t kRowGrain = 512;

// Bit b of a row stands for the value row - bandwidth + b.
Csr FromPairsByBitsets(const Device& device, const Pair* pairs, int64_t count, int64_t rows,
                       int64_t bandwidth, int64_t words) {
  std::vector<uint64_t> storage((rows + 1) * words);
  uint64_t* const bits = storage.data() + words;  // leaves a row for kNone
  // Consecutive pairs often update the same word, which is a dependency chain. Interleaving distant ones
  // hides it.
  constexpr int64_t kInterleave = 4;
  for (int64_t i = 0, distance = CeilDiv(count, kInterleave); i < distance; ++i) {
    for (int64_t j = 0; j < kInterleave; ++j) {
      const Pair pair = pairs[Min(i + j * distance, count - 1)];
      const uint64_t bit = (pair.value - int64_t{pair.row} + bandwidth) * (pair.row != kNone);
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
      for (uint64_t rest = bits[row * words + word]; rest; rest &= rest - 1) {
        values[i++] = row - bandwidth + 64 * word + __builtin_ctzll(rest);
      }
    }
  }
  return {begin, values};
}

Csr FromPairsByCounting(const Device& device, const Pair* pairs, int64_t count, int64_t rows, int64_t limit) {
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
      int32_t *const start = by_row.get() + next[row], *const stop = by_row.get() + next[row + 1];
      int32_t* kept = start;
      for (const int32_t* from = start; from < stop; ++from) {
        const int32_t value = *from;
        *kept = value;  // stored in any case, and kept if it is new, without a branch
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
  int32_t bandwidth = 0;
  for (int64_t i = 0; i < count; ++i) {
    bandwidth = Max(bandwidth, std::abs(pairs[i].value - Max(pairs[i].row, 0)) * (pairs[i].row != kNone));
  }
  const int64_t words = bandwidth / 32 + 1;  // 64-bit words for 2 * bandwidth + 1 bits
  return rows * words <= count ? FromPairsByBitsets(device, pairs, count, rows, bandwidth, words)
                               : FromPairsByCounting(device, pairs, count, rows, limit);
}

template <typename Device>
void CsrOps<Device>::PrefixSum(const Device&, int64_t* values, int64_t count) {
  values[count] = 0;
  std::exclusive_scan(values, values + count + 1, values, int64_t{0});
}

template struct CsrOps<Device>;

}  // namespace tf_spline::graph
