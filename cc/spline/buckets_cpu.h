// A streaming bucket sort by weight index. Each index in use has a bucket of numbered *entries*. The caller
// appends to it, and gets a callback to flush it when it is full.
#pragma once

#include "cc/runtime/gemm_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kBucketBudgetBytes = 8 << 20;  // for all buckets of one task

struct Cursor {
  int64_t row = -1;            // the row of the last entry
  int32_t last = -1, end = 0;  // the last entry used, and the end of the bucket; 0 without a bucket
};

struct BucketSizes {
  int64_t count, capacity;

  // Sizes for up to `wanted` entries of `bytes` each per weight index. With many indices, buckets shrink to
  // one register block of the GEMM, and after that there are fewer buckets than indices.
  static BucketSizes Within(int64_t budget, int64_t weights, int64_t wanted, int64_t bytes) {
    constexpr int64_t kMinBuckets = 16;
    const int64_t affordable = budget / (weights * bytes) / kBlockRows * kBlockRows;
    const int64_t capacity = Min(wanted, Max<int64_t>(kBlockRows, affordable));
    return {Min(weights, Max(budget / (capacity * bytes), kMinBuckets)), capacity};
  }

  int64_t Entries() const { return count * capacity; }
};

class Buckets {
 public:
  using Flush = std::function<void(int32_t weight, int64_t first_entry, int64_t entries)>;

  Buckets(int64_t weights, BucketSizes sizes, Flush flush)
      : cursors_(weights), sizes_(sizes), flush_(std::move(flush)) {}

  Cursor* Cursors() { return cursors_.data(); }

  // Ensures that this index has a free entry. That may flush and evict the buckets of all others.
  __attribute__((noinline)) void MakeRoom(int32_t weight) {
    Cursor& cursor = cursors_[weight];
    if (cursor.last + 1 < cursor.end) return;
    if (cursor.end > 0) return Drain(weight);
    if (int64_t(owners_.size()) == sizes_.count) FlushAll();
    const int32_t first = owners_.size() * sizes_.capacity;
    cursor = {-1, first - 1, int32_t(first + sizes_.capacity)};
    owners_.push_back(weight);
  }

  void FlushAll() {
    for (const int32_t weight : owners_) Drain(weight), cursors_[weight] = {};
    owners_.clear();
  }

 private:
  void Drain(int32_t weight) {
    Cursor& cursor = cursors_[weight];
    const int32_t first = cursor.end - sizes_.capacity;
    if (cursor.last >= first) flush_(weight, first, cursor.last + 1 - first);
    cursor = {-1, first - 1, cursor.end};
  }

  std::vector<Cursor> cursors_;
  std::vector<int32_t> owners_;
  BucketSizes sizes_;
  Flush flush_;
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
