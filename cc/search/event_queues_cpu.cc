// One pass in time order. Each pixel's queue is a linked list from its latest event back, and the events of a
// timestamp join the queues only once it has passed, so a burst costs nothing. A target walks the queues
// around it side by side, at most `k` steps each, so neither does a hot pixel. The pixels come in rings of
// growing distance, and once there are `k` candidates, the farthest bounds the rest of the search.
//
// Which candidate stays is unpredictable, so lists are filtered without branches, and ranked by counting.
#include <algorithm>
#include <utility>

#include "cc/graph/atomic.h"
#include "cc/runtime/vector_cpu.h"
#include "cc/search/event_queues.h"

namespace tf_spline::search {
namespace {

constexpr int kFirstRing = 9, kRing = 64;  // pixels; in a dense stream, the 3 x 3 nearest settle the search
constexpr int kSlack = 3;                  // candidates are pruned once there are this many times `k`
constexpr int kCapacity = kSlack * kMaxEventNeighbors + kRing + 16;  // with room for a last vector
constexpr int kCachedPixels = 4096;                                  // 16 KB, half of a small L1 cache

// A thread pays off from this many targets, and from one for every so many pixels that it must clear.
constexpr int64_t kMinRunTargets = 512, kPixelsPerTarget = 256;

// For each key, how many are smaller. Both arrays are padded to whole vectors.
void Rank(const int32_t* keys, int count, int32_t* ranks) {
  for (int first = 0; first < count; first += kLanes<int32_t>) {
    const Vector<int32_t> own = Load(keys + first);
    Vector<int32_t> smaller{};
#pragma GCC unroll 4
    for (int other = 0; other < count; ++other) smaller -= keys[other] < own;
    Store(ranks + first, smaller);
  }
}

using graph::BitCast;

// Searches for consecutive targets, given the earliest event that any of them can choose.
class Walker {
 public:
  Walker(const EventSearch& search, const std::vector<PixelOffset>& offsets, int32_t start, int32_t* latest,
         int32_t* previous)
      : search_(search),
        offsets_(offsets),
        start_(start),
        oldest_(start),
        latest_(latest),
        previous_(previous) {
    std::fill_n(latest, search.box.Size(), graph::kNone);
    std::fill_n(searched_, kCachedPixels, graph::kNone);
  }

  void Run(int32_t first_target, int32_t end) {
    const Events events = search_.events;
    for (int32_t id = start_, waiting = start_; id < end; ++id) {
      if (events.Time(id) != events.Time(waiting) || search_.graph_of[id] != search_.graph_of[waiting]) {
        Enqueue(waiting, id);
        waiting = id;
      }
      if (id < first_target) continue;
      oldest_ = Max<int64_t>(oldest_, search_.first_node[search_.graph_of[id]]);
      while (search_.SquaredAge(oldest_, events.Time(id)) > search_.max_squared_distance) ++oldest_;
      // The queues stand still during a timestamp, so its events at one pixel have the same sources.
      const int32_t pixel = search_.PixelOf(id), twin = std::exchange(searched_[pixel % kCachedPixels], id);
      if (twin >= waiting && search_.PixelOf(twin) == pixel) {
        Copy(twin - search_.history, id - search_.history);
      } else {
        Search(id);
        Write(id - search_.history);
      }
    }
  }

 private:
  // Last first, so that a walk meets simultaneous events in the order in which they win ties.
  void Enqueue(int32_t begin, int32_t end) {
    for (int32_t id = end - 1; id >= begin; --id) {
      const int32_t pixel = search_.PixelOf(id);
      if (pixel != graph::kNone) previous_[id - start_] = std::exchange(latest_[pixel], id);
    }
  }

  void Search(int32_t target) {
    const int32_t* const around = latest_ + search_.PixelOf(target);
    const int pixels = offsets_.size();
    size_ = 0, bound_ = search_.max_squared_distance;
    for (int begin = 0, end = kFirstRing; begin < pixels; begin = end, end += kRing) {
      if (size_ > search_.k) Prune();
      if (offsets_[begin].squared_distance > bound_) break;
      WalkRing(around, &offsets_[begin], Min(end, pixels) - begin, search_.events.Time(target));
    }
    if (size_ > search_.k) Prune();
  }

  void WalkRing(const int32_t* around, const PixelOffset* ring, int pixels, int64_t now) {
    const EventSearch search = search_;  // stores cannot alias local copies
    const int32_t oldest = oldest_, start = start_, *const previous = previous_;
    int32_t heads[kRing];  // each queue's next event
    uint64_t open = 0;     // a bit for each queue that is worth a further step
    for (int i = pixels - 1; i >= 0; --i) open = 2 * open + ((heads[i] = around[ring[i].shift]) >= oldest);
    for (int step = 0; open && step < search.k; ++step) {
      const double bound = bound_;
      int size = size_;
      for (uint64_t left = std::exchange(open, 0); left; left &= left - 1) {
        const int i = __builtin_ctzll(left);
        const int32_t id = heads[i], next = heads[i] = previous[id - start];
        const double distance = ring[i].squared_distance + search.SquaredAge(id, now);
        const bool is_near = distance <= bound;
        ids_[size] = id, distances_[size] = BitCast<int64_t>(distance);
        size += is_near;
        open |= uint64_t(is_near & (next >= oldest)) << i;
      }
      size_ = size;
      if (size >= kSlack * search.k) Prune();
    }
  }

  // Keeps the nearest `k` candidates. The upper halves of the distances rank them, but may leave ties. Each
  // further round drops the last ids among the farthest.
  void Prune() {
    const int k = search_.k;
    FillKeys([&](int i) { return distances_[i] >> 32; });
    while (true) {
      Rank(keys_, size_, ranks_);
      KeepRanksBelow(k);
      int64_t farthest = 0;
      for (int i = 0, size = size_; i < size; ++i) farthest = Max(farthest, distances_[i]);
      bound_ = BitCast<double>(farthest);
      if (size_ == k) return;
      FillKeys([&](int i) { return ids_[i] | -(distances_[i] < farthest); });
    }
  }

  template <typename Key>
  void FillKeys(Key key) {
    for (int first = 0, size = size_; first < size; first += kLanes<int32_t>) {
      for (int lane = 0; lane < kLanes<int32_t>; ++lane) keys_[first + lane] = key(first + lane);
    }
  }

  void KeepRanksBelow(int k) {
    const int size = size_;
    int kept = 0;
#ifdef __AVX512F__
    for (int first = 0; first < size; first += 8) {
      const __m256i ranks = _mm256_loadu_epi32(ranks_ + first);
      const __mmask8 stays =
          _mm256_cmplt_epi32_mask(ranks, _mm256_set1_epi32(k)) & ((1 << Min(size - first, 8)) - 1);
      _mm256_storeu_epi32(ids_ + kept, _mm256_maskz_compress_epi32(stays, _mm256_loadu_epi32(ids_ + first)));
      _mm512_storeu_epi64(distances_ + kept,
                          _mm512_maskz_compress_epi64(stays, _mm512_loadu_epi64(distances_ + first)));
      kept += __builtin_popcount(stays);
    }
#else
    for (int i = 0; i < size; ++i) {
      ids_[kept] = ids_[i], distances_[kept] = distances_[i];
      kept += ranks_[i] < k;
    }
#endif
    size_ = kept;
  }

  void Write(int64_t row) {
    const int size = search_.counts[row] = size_;
    Rank(ids_, size, ranks_);
    int32_t* const sources = search_.sources + row * search_.k;
    for (int i = 0; i < size; ++i) sources[ranks_[i]] = ids_[i];
  }

  void Copy(int64_t from_row, int64_t row) {
    const int size = search_.counts[row] = search_.counts[from_row];
    std::copy_n(search_.sources + from_row * search_.k, size, search_.sources + row * search_.k);
  }

  const EventSearch search_;
  const std::vector<PixelOffset>& offsets_;
  const int32_t start_;
  int32_t oldest_;                   // Earlier events are out of reach, so the queues are never cleared.
  int32_t* const latest_;            // [pixels]
  int32_t* const previous_;          // for each event from `start_` on, the next in its pixel's queue
  int32_t searched_[kCachedPixels];  // a direct-mapped cache of each pixel's latest target
  // The candidates. Their squared distances are kept as bits, which order as non-negative numbers do.
  alignas(64) int64_t distances_[kCapacity] = {};
  alignas(64) int32_t ids_[kCapacity] = {}, keys_[kCapacity] = {}, ranks_[kCapacity] = {};
  int size_ = 0;
  double bound_ = 0;
};

}  // namespace

// Each thread takes one run of targets, and first replays the events that precede it into queues of its own.
template <typename Device>
void ChooseSources(const Device& device, const EventSearch& search, const std::vector<PixelOffset>& offsets) {
  const int64_t targets = search.Targets(), pixels = search.box.Size();
  const int64_t runs =
      std::clamp<int64_t>(targets / Max(kMinRunTargets, pixels / kPixelsPerTarget), 1, device.workers);
  const auto first_target = [&](int64_t run) { return search.history + targets * run / runs; };
  std::vector<Array<int32_t>> queues;
  for (int64_t run = 0; run < runs; ++run) {
    const int64_t events = first_target(run + 1) - search.Oldest(first_target(run));
    queues.push_back(device.template Allocate<int32_t>(pixels + events));
  }
  device.ParallelFor(runs, [&](int64_t run, int) {
    int32_t* const latest = queues[run].get();
    Walker(search, offsets, search.Oldest(first_target(run)), latest, latest + pixels)
        .Run(first_target(run), first_target(run + 1));
  });
}

template void ChooseSources(const Device&, const EventSearch&, const std::vector<PixelOffset>&);

}  // namespace tf_spline::search
