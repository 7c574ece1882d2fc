// The step of events.h that each device does its own way: choosing the sources from per-pixel queues.
#pragma once

#include <vector>

#include "cc/search/events.h"

namespace tf_spline::search {

// Never fused with a sum, which would round differently.
TFS_INLINE double RoundedSquare(double value) {
#ifdef __CUDA_ARCH__
  return __dmul_rn(value, value);
#elif defined(__x86_64__) && !defined(__CUDACC__)
  double square = value * value;
  asm("" : "+x"(square));
  return square;
#else
  const volatile double square = value * value;
  return square;
#endif
}

// The first index from `begin` on at which `predicate` is true, as it must then be up to `end`.
template <typename Predicate>
TFS_INLINE int64_t PartitionPoint(int64_t begin, int64_t end, Predicate predicate) {
  while (begin < end) {
    const int64_t middle = (begin + end) / 2;
    predicate(middle) ? end = middle : begin = middle + 1;
  }
  return begin;
}

// The pixels within reach of any target, numbered row by row.
struct PixelBox {
  int64_t left, top, width, height;

  TFS_INLINE int64_t Size() const { return width * height; }
  TFS_INLINE int32_t PixelAt(int64_t x, int64_t y) const {
    const bool is_inside = uint64_t(x - left) < uint64_t(width) && uint64_t(y - top) < uint64_t(height);
    return is_inside ? (y - top) * width + (x - left) : graph::kNone;
  }
};

// A pixel within the radius of a target's pixel.
struct PixelOffset {
  double squared_distance;
  int32_t shift;  // of the pixel's number
};

struct EventSearch {
  Events events;
  const int64_t* first_node;
  const int32_t* graph_of;
  int64_t history, k;
  double time_scale, max_squared_distance;
  PixelBox box;
  int32_t* sources;  // [targets, k]: ascending, and as many in each row as `counts` says
  int64_t* counts;   // [targets]

  TFS_INLINE int64_t Targets() const { return events.size - history; }
  TFS_INLINE int32_t PixelOf(int64_t id) const { return box.PixelAt(events.X(id), events.Y(id)); }
  TFS_INLINE double SquaredAge(int64_t id, int64_t now) const {
    return RoundedSquare(events.Age(id, now) * time_scale);
  }

  // The first event of the target's graph that is recent enough to be its neighbour, or else a later one.
  TFS_INLINE int64_t Oldest(int64_t target) const {
    return PartitionPoint(first_node[graph_of[target]], target, [&](int64_t id) {
      return SquaredAge(id, events.Time(target)) <= max_squared_distance;
    });
  }
};

// Fills `sources` and `counts`. `offsets` ascend by distance.
template <typename Device>
void ChooseSources(const Device& device, const EventSearch& search, const std::vector<PixelOffset>& offsets);

}  // namespace tf_spline::search
