// Checks the events, and lists the pixel offsets within the radius. The sources are chosen into `k` places
// per target (event_queues.h). A prefix sum of their counts then places the edges and pseudo-coordinates.
#include "cc/search/events.h"

#include <algorithm>
#include <cmath>

#include "cc/runtime/target.h"
#include "cc/search/event_queues.h"
#include "cc/search/neighbors.h"

namespace tf_spline::search {
inline namespace TFS_TARGET {

// The largest number whose square root rounds to at most `radius`: the square, or the next one up.
double SquaredRadius(double radius) {
  const double square = radius * radius, above = std::nextafter(square, INFINITY);
  return std::sqrt(above) <= radius ? above : square;
}

// How many pixels away a neighbour can be, on an axis with this scale.
int64_t ReachOf(double radius, double scale) {
  const double bound = SquaredRadius(radius);
  const int64_t reach =
      PartitionPoint(1, kMaxReach + 2,
                     [&](int64_t pixels) { return RoundedSquare(pixels * scale) > bound; }) -
      1;
  Require(reach <= kMaxReach, "`radius` may span at most ", kMaxReach, " pixels, but `radius / scale` is ",
          radius / scale, ".");
  return reach;
}

// Rejects events out of order or out of range. Returns the targets' bounding box, with these margins.
PixelBox CheckedBox(const Device& device, Events events, const int32_t* graph_of, int64_t history,
                    int64_t margin_x, int64_t margin_y) {
  // An error is recorded as its distance from the end, so that the first wins. No value is negative.
  enum { kBadPixel, kOutOfOrder, kLeft, kRight, kTop, kBottom, kCount };
  const Maxima<kCount> found = ReduceMax<kCount>(
      device, events.size, TFS_LAMBDA(int64_t id, Maxima<kCount>& maxima) {
        const int64_t x = events.X(id), y = events.Y(id), limit = kMaxPixelValue;
        if (Min(x, y) < -limit || Max(x, y) > limit) return maxima.Update(kBadPixel, events.size - id);
        if (id > 0 && events.Time(id) < events.Time(id - 1) && graph_of[id] == graph_of[id - 1]) {
          maxima.Update(kOutOfOrder, events.size - id);
        }
        if (id < history) return;
        maxima.Update(kLeft, limit - x), maxima.Update(kRight, limit + x);
        maxima.Update(kTop, limit - y), maxima.Update(kBottom, limit + y);
      });
  const auto value = [&](int64_t id, int column) {
    return Fetch(device, events.values + id * events.columns + column);
  };
  if (const int64_t id = events.size - found.value[kBadPixel]; id < events.size) {
    Refuse("Pixel coordinates must be at most ", kMaxPixelValue, " in magnitude. Event ", id, " is at (",
           value(id, 0), ", ", value(id, 1), "). The columns must start with x, y, t.");
  }
  if (const int64_t id = events.size - found.value[kOutOfOrder]; id < events.size) {
    Refuse("Each graph's events must be sorted by time. Event ", id, " has t = ", value(id, 2),
           ", after t = ", value(id - 1, 2), ".");
  }
  if (history == events.size) return {};
  const int64_t left = kMaxPixelValue - found.value[kLeft], top = kMaxPixelValue - found.value[kTop];
  const int64_t width = found.value[kRight] - kMaxPixelValue - left + 1;
  const int64_t height = found.value[kBottom] - kMaxPixelValue - top + 1;
  const PixelBox box{left - margin_x, top - margin_y, width + 2 * margin_x, height + 2 * margin_y};
  Require(
      box.Size() <= kMaxPixels, "The events span ", width, " x ", height,
      " pixels, which with the radius is past the limit of 33,554,432. The columns must start with x, y, t.");
  return box;
}

std::vector<PixelOffset> OffsetsWithin(const EventRule& rule, int64_t reach_x, int64_t reach_y,
                                       int64_t width) {
  const double bound = SquaredRadius(rule.radius);
  std::vector<PixelOffset> offsets;
  for (int64_t y = -reach_y; y <= reach_y; ++y) {
    for (int64_t x = -reach_x; x <= reach_x; ++x) {
      const double squared_distance = RoundedSquare(x * rule.scale[0]) + RoundedSquare(y * rule.scale[1]);
      if (squared_distance <= bound) offsets.push_back({squared_distance, int32_t(y * width + x)});
    }
  }
  std::sort(offsets.begin(), offsets.end(), [](const PixelOffset& a, const PixelOffset& b) {
    return a.squared_distance < b.squared_distance;
  });
  return offsets;
}

// `search.counts` holds each target's first edge by now.
template <typename T>
void WriteEdges(const Device& device, EventSearch search, const EventRule& rule, EventEdges<T> out) {
  const double per_x = rule.scale[0] / (2 * rule.radius), per_y = rule.scale[1] / (2 * rule.radius);
  const double per_time = rule.scale[2] / (2 * rule.radius);
  ForEach(
      device, search.Targets(),
      TFS_LAMBDA(int64_t row) {
        const Events events = search.events;
        const int64_t target = search.history + row, first = search.counts[row], end = search.counts[row + 1];
        const int64_t x = events.X(target), y = events.Y(target), now = events.Time(target);
        const auto coordinate = [](double offset) { return T(Min(Max(offset + 0.5, 0.0), 1.0)); };
        for (int64_t edge = first; edge < end; ++edge) {
          const int32_t source = search.sources[row * search.k + edge - first];
          out.edges[edge] = {source, int32_t(row)};
          out.pseudo[3 * edge] = coordinate((events.X(source) - x) * per_x);
          out.pseudo[3 * edge + 1] = coordinate((events.Y(source) - y) * per_y);
          out.pseudo[3 * edge + 2] = coordinate(-events.Age(source, now) * per_time);
        }
      },
      5 * search.k);
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void BuildEventGraph(const Device& device, Events events, graph::Indices node_counts, int64_t history,
                     const EventRule& rule, const std::function<EventEdges<T>(int64_t edges)>& allocate) {
  const int64_t targets = events.size - history;
  Require(targets * rule.k <= kMaxEdges, "The edges to these ", targets,
          " events could go past the limit of 268,435,456. Lower `max_neighbors`, or split the recording.");
  const int64_t reach_x = ReachOf(rule.radius, rule.scale[0]), reach_y = ReachOf(rule.radius, rule.scale[1]);
  const graph::Batch batch =
      graph::CheckedBatch(device, graph::Positions<float>{nullptr, events.size, 0}, {}, node_counts);
  const PixelBox box = CheckedBox(device, events, batch.graph_of.get(), history, reach_x, reach_y);
  if (targets == 0) return void(allocate(0));

  const auto sources = device.template Allocate<int32_t>(targets, rule.k);
  const auto counts = device.template Allocate<int64_t>(targets + 1);
  const EventSearch search{events,
                           batch.first_node.get(),
                           batch.graph_of.get(),
                           history,
                           rule.k,
                           rule.scale[2],
                           SquaredRadius(rule.radius),
                           box,
                           sources.get(),
                           counts.get()};
  ChooseSources(device, search, OffsetsWithin(rule, reach_x, reach_y, box.width));
  graph::CsrOps<Device>::PrefixSum(device, counts.get(), targets);
  WriteEdges(device, search, rule, allocate(Fetch(device, counts.get() + targets)));
}

template void BuildEventGraph(const Device&, Events, graph::Indices, int64_t, const EventRule&,
                              const std::function<EventEdges<float>(int64_t)>&);
template void BuildEventGraph(const Device&, Events, graph::Indices, int64_t, const EventRule&,
                              const std::function<EventEdges<double>(int64_t)>&);

}  // namespace tf_spline::search
