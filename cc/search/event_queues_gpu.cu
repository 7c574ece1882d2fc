// A sort by pixel makes the queues, as the rows of a CSR table. A thread takes a target, and in each queue
// around it finds the latest earlier event by bisection, so a burst costs nothing. From there it walks back
// at most `k` steps, so neither does a hot pixel. It keeps the nearest candidates in a sorted list.
//
// The queues hold *mirrored* ids, which reverse the events of each timestamp. A backward walk then meets
// simultaneous events in the order in which they win ties.
#include "cc/runtime/target.h"
#include "cc/search/event_queues.h"

namespace tf_spline::search {
inline namespace TFS_TARGET {

struct EventCandidate {
  double squared_distance;
  int32_t id;

  TFS_INLINE bool operator<(const EventCandidate& other) const {
    return squared_distance < other.squared_distance ||
           (squared_distance == other.squared_distance && id < other.id);
  }
};

// A target's list. Its entries lie `stride` apart, so that the threads of a warp access adjacent ones.
struct NearestList {
  EventCandidate* entries;
  int64_t stride;
  int capacity, size;

  __device__ EventCandidate& operator[](int i) const { return entries[i * stride]; }

  // Returns whether the candidate was near enough.
  __device__ bool Insert(EventCandidate candidate) {
    if (size == capacity && !(candidate < (*this)[size - 1])) return false;
    int place = size < capacity ? size++ : size - 1;
    for (; place > 0 && candidate < (*this)[place - 1]; --place) (*this)[place] = (*this)[place - 1];
    (*this)[place] = candidate;
    return true;
  }

  __device__ void WriteSortedIds(int32_t* ids) const {
    for (int i = 0; i < size; ++i) {
      const int32_t id = (*this)[i].id;
      int place = i;
      for (; place > 0 && id < ids[place - 1]; --place) ids[place] = ids[place - 1];
      ids[place] = id;
    }
  }
};

__device__ inline int32_t FirstSimultaneous(const EventSearch& search, int64_t id) {
  return PartitionPoint(search.first_node[search.graph_of[id]], id,
                        [&](int64_t other) { return search.events.Time(other) == search.events.Time(id); });
}

__device__ inline int32_t Mirrored(const EventSearch& search, int64_t id) {
  const int64_t end = PartitionPoint(id, search.first_node[search.graph_of[id] + 1], [&](int64_t other) {
    return search.events.Time(other) > search.events.Time(id);
  });
  return FirstSimultaneous(search, id) + (end - 1 - id);
}

struct Queues {
  const int64_t* begin;    // [pixels + 1]
  const int32_t* entries;  // mirrored ids, which ascend in each pixel
  const int32_t* mirror;   // [events], its own inverse
  const PixelOffset* offsets;
  int64_t offset_count;

  __device__ void Search(const EventSearch& search, int64_t target, NearestList& list) const {
    const int32_t oldest = search.Oldest(target), first_excluded = FirstSimultaneous(search, target);
    const int64_t now = search.events.Time(target), own_pixel = search.PixelOf(target);
    for (const PixelOffset* offset = offsets; offset < offsets + offset_count; ++offset) {
      if (list.size == list.capacity && offset->squared_distance > list[list.size - 1].squared_distance)
        return;
      const int64_t pixel = own_pixel + offset->shift, first = begin[pixel];
      const int64_t end = first + LowerBound(entries + first, begin[pixel + 1] - first, first_excluded);
      for (int64_t i = end - 1; i >= Max(first, end - search.k) && entries[i] >= oldest; --i) {
        const int32_t id = mirror[entries[i]];
        const double squared_distance = offset->squared_distance + search.SquaredAge(id, now);
        if (squared_distance > search.max_squared_distance) break;
        if (!list.Insert({squared_distance, id}) && squared_distance > list[list.size - 1].squared_distance)
          break;
      }
    }
  }
};

}  // namespace TFS_TARGET

template <typename Device>
void ChooseSources(const Device& device, const EventSearch& search, const std::vector<PixelOffset>& offsets) {
  const int64_t events = search.events.size, targets = search.Targets();
  const auto mirror_storage = device.template Allocate<int32_t>(events);
  const auto pair_storage = device.template Allocate<graph::Pair>(events);
  int32_t* const mirror = mirror_storage.get();
  graph::Pair* const pairs = pair_storage.get();
  ForEach(
      device, events,
      TFS_LAMBDA(int64_t id) { pairs[id] = {mirror[id] = Mirrored(search, id), search.PixelOf(id)}; });
  const graph::Csr by_pixel =
      graph::CsrOps<Device>::FromPairs(device, pairs, events, search.box.Size(), events);

  const auto uploaded = Upload(device, offsets);
  const Queues queues{by_pixel.begin.get(), by_pixel.values.get(), mirror, uploaded.get(),
                      int64_t(offsets.size())};
  const auto list_storage = device.template Allocate<EventCandidate>(search.k, targets);
  EventCandidate* const lists = list_storage.get();
  ForEach(
      device, targets, TFS_LAMBDA(int64_t row) {
        NearestList list{lists + row, targets, int(search.k), 0};
        queues.Search(search, search.history + row, list);
        list.WriteSortedIds(search.sources + row * search.k);
        search.counts[row] = list.size;
      });
}

template void ChooseSources(const Device&, const EventSearch&, const std::vector<PixelOffset>&);

}  // namespace tf_spline::search
