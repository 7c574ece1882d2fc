// Sorting by weight index on the fly. Each index in use has a bucket of numbered places, which the caller
// fills one after the other, and is asked to empty when it is full.
#pragma once

#include "cc/runtime/target.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

struct Cursor {
  int64_t row = -1;            // what the caller last put there
  int32_t last = -1, end = 0;  // the last place taken, and the end of the bucket; 0 without one
};

struct BucketSizes {
  int64_t count, capacity;

  // For up to `wanted` places of `bytes` each per weight index. With many indices, buckets shrink, and in the
  // end are taken in turns.
  static BucketSizes Within(int64_t budget, int64_t weights, int64_t wanted, int64_t bytes) {
    constexpr int64_t kMinCapacity = 6;
    const int64_t capacity =
        Min(wanted, Max(kMinCapacity, budget / (weights * bytes) / kMinCapacity * kMinCapacity));
    return {Min(weights, Max<int64_t>(budget / (capacity * bytes), 16)), capacity};
  }

  int64_t Entries() const { return count * capacity; }
};

class Buckets {
 public:
  using Flush = std::function<void(int32_t weight, int64_t first_entry, int64_t entries)>;

  Buckets(int64_t weights, BucketSizes sizes, Flush flush)
      : cursors_(weights), sizes_(sizes), flush_(std::move(flush)) {}

  Cursor* Cursors() { return cursors_.data(); }

  // Gives this index a free place, if it has none. Other indices may lose theirs.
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
