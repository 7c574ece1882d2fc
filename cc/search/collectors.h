// What a packet does with the points that it finds: count them, or keep the nearest. Points are ordered by
// distance and then by id, so the result does not depend on the order in which they are found.
#pragma once

#include "cc/graph/csr.h"
#include "cc/search/lanes.h"

namespace tf_spline::search {
inline namespace TFS_TARGET {

constexpr int32_t kNoId = kMaxInt32;  // sorts after every point

template <typename Distance, typename Index, typename Distances, typename Indices>
TFS_LANES auto Precedes(Distance distance, Index id, Distances other_distance, Indices other_id) {
  return (distance < other_distance) | ((distance == other_distance) & (id < other_id));
}

// Counts the points within `bounds`, up to `k`.
template <typename T>
struct Counter {
  Lanes<T> bounds;  // negative in a lane that wants no more
  Id<T> k;
  Ids<T> counts{};

  TFS_LANES unsigned Wants(Lanes<T> distance, int32_t) const { return Ballot(distance <= bounds); }

  TFS_LANES void Add(Lanes<T> distance, int32_t) {
    counts = distance <= bounds ? counts + 1 : counts;
    bounds = counts == k ? Splat(T{-1}) : bounds;
  }
};

// Keeps each lane's nearest points in a sorted list. An insertion passes over the whole list, but does so in
// all lanes at once and without a branch.
template <typename T>
struct SortedLists {
  // Beyond this length, heaps are faster on the CPU. On a GPU it bounds each thread's local memory.
  static constexpr int kMaxLength = kOnGpu ? 64 : 32 * kLanes<T>;

  Lanes<T> distances[kMaxLength];
  Ids<T> ids[kMaxLength];
  int last, filled = 0;

  TFS_LANES SortedLists(int length, Lanes<T> bounds) : last(length - 1) {
    for (int i = 0; i < length; ++i) distances[i] = bounds, ids[i] = Splat<Id<T>>(kNoId);
  }

  TFS_LANES unsigned Wants(Lanes<T> distance, int32_t id) const {
    return Ballot(Precedes(distance, Id<T>(id), distances[last], ids[last]));
  }

  TFS_LANES void Add(Lanes<T> distance, int32_t point) {
    const Ids<T> id = Splat<Id<T>>(point);
    int i = Min(filled++, last);
    Lanes<T> old_distance = distances[i];
    Ids<T> new_id = Precedes(distance, id, old_distance, ids[i]) ? id : ids[i];
    for (; i > 0; --i) {
      const Lanes<T> previous_distance = distances[i - 1];
      const Ids<T> previous_id = ids[i - 1];
      const auto shifts = Precedes(distance, id, previous_distance, previous_id);
      distances[i] = Min(old_distance, Max(previous_distance, distance));
      ids[i] = shifts ? previous_id : new_id;
      old_distance = previous_distance;
      new_id = shifts ? id : previous_id;
    }
    distances[0] = Min(old_distance, distance), ids[0] = new_id;
  }

  // Insertion sort, which leaves the unused entries last.
  TFS_LANES void SortIds() {
    for (int next = 1; next <= last; ++next) {
      const Ids<T> id = ids[next];
      ids[next] = Splat<Id<T>>(kNoId);
      for (int i = next; i > 0; --i) ids[i] = Min(ids[i], Max(ids[i - 1], id));
      ids[0] = Min(ids[0], id);
    }
  }
};

template <typename T>
struct Candidate {
  T distance;
  int32_t id;

  TFS_LANES bool operator<(Candidate other) const { return Precedes(distance, id, other.distance, other.id); }
};

// One query's nearest points, with the farthest on top.
template <typename T>
struct Heap {
  Candidate<T>* entries;
  int32_t size;

  TFS_LANES void SiftDown(int32_t hole, Candidate<T> entry) const {
    for (int32_t child; (child = 2 * hole + 1) < size; hole = child) {
      child += entries[child] < entries[Min(child + 1, size - 1)];
      if (!(entry < entries[child])) break;
      entries[hole] = entries[child];
    }
    entries[hole] = entry;
  }

  // Heapsort.
  TFS_LANES void SortIds() const {
    for (int32_t i = size - 1; i >= 0; --i) SiftDown(i, {0, entries[i].id});
    for (int32_t i = size - 1; i > 0; --i) {
      const Candidate<T> displaced = entries[i];
      entries[i] = entries[0];
      Heap{entries, i}.SiftDown(0, displaced);
    }
  }
};

// Keeps each lane's nearest points in a heap, which `heap_of(lane)` returns. This suits any number of them. A
// heap fills from its leaves up, as in Floyd's construction, and only then starts to replace its top.
template <typename T, typename HeapOf>
struct Heaps {
  HeapOf heap_of;
  Ids<T> vacancies;        // at first, the heaps' sizes
  Lanes<T> top_distances;  // until a heap is full, its lane's bound
  Ids<T> top_ids;

  TFS_LANES unsigned Wants(Lanes<T> distance, int32_t id) const {
    return Ballot(Precedes(distance, Id<T>(id), top_distances, top_ids));
  }

  TFS_LANES void Add(Lanes<T> distance, int32_t id) {
    const unsigned lanes = Wants(distance, id);
    ForLanes(kLanes<T>, [&](int lane) {
      if (!(lanes >> lane & 1)) return;
      const Heap<T> heap = heap_of(lane);
      const int32_t hole = Max<int32_t>(At(vacancies, lane) - 1, 0);
      At(vacancies, lane) = hole;
      heap.SiftDown(hole, {At(distance, lane), id});
      if (hole == 0)
        At(top_distances, lane) = heap.entries[0].distance, At(top_ids, lane) = heap.entries[0].id;
    });
  }
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::search
