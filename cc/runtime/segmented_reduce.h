// A deterministic segmented reduction, which stays parallel when one segment is huge.
//
// The items are cut into aligned *runs* of 256, and of 256^2: two levels of a reduction tree. One loop per
// level reduces the runs that lie within a single segment. The last loop has a thread for each segment, which
// merges whole runs where it can, and adds the other items one by one.
#pragma once

#include "cc/runtime/target.h"

namespace tf_spline {
inline namespace TFS_TARGET {

// CSR: segment s has the items from begin[s] up to begin[s + 1]. Item i is row members[i], or row i if that
// is null.
template <typename Index>
struct Segments {
  const Index* begin;
  const int32_t* members;
  int64_t count, rows;

  TFS_INLINE int64_t Begin(int64_t segment) const { return begin[segment]; }
  TFS_INLINE int32_t Member(int64_t item) const { return members ? members[item] : item; }
};

// The segments are reduced once for each signal and each *slice* of a few adjacent channels.
struct Slice {
  int64_t signal, index;
};

template <typename SegmentList, typename Reducer>
struct ReductionTree {
  using State = typename Reducer::State;
  static constexpr int kLevels = 2, kFanIn = 256;

  SegmentList segments;
  Reducer reducer;
  int64_t slices;
  State* run_states[kLevels] = {};  // [signals, runs, slices], or null for a level that is not built

  TFS_INLINE static int64_t RunLength(int level) { return level == 0 ? kFanIn : kFanIn * kFanIn; }
  TFS_INLINE int64_t Runs(int level) const { return segments.rows / RunLength(level); }

  TFS_DEVICE bool InOneSegment(int64_t first, int64_t end) const {
    int64_t low = 0, high = segments.count;
    while (high - low > 1) {
      const int64_t middle = (low + high) / 2;
      if (segments.Begin(middle) <= first) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return end <= segments.Begin(low + 1);
  }

  TFS_DEVICE void Reduce(Slice slice, int64_t first, int64_t end, State& total) const {
    if (end - first < kFanIn) return reducer.Add(total, slice, first, end);
    while (first < end) {
      const auto has_run = [&](int level) {
        return run_states[level] && first % RunLength(level) == 0 && first + RunLength(level) <= end;
      };
      if (has_run(0)) {
        const int level = has_run(1);
        const int64_t run = slice.signal * Runs(level) + first / RunLength(level);
        reducer.Merge(total, run_states[level][run * slices + slice.index]);
        first += RunLength(level);
      } else {
        const int64_t stop = Min(RoundUp(first + 1, kFanIn), end);
        State part;
        reducer.Add(part, slice, first, stop);
        reducer.Merge(total, part);
        first = stop;
      }
    }
  }
};

// `segments` has the `count`, `rows` and Begin of Segments. An item handles `cost` values. A Reducer has:
//
//   struct State;  // starts as the identity
//   void Add(State&, Slice, int64_t first, int64_t end) const;  // accumulates these items
//   void Merge(State&, const State& of_later_items) const;
//   void Write(const State&, Slice, int64_t segment) const;
template <typename SegmentList, typename Reducer>
void SegmentedReduce(const Device& device, SegmentList segments, int64_t signals, int64_t slices,
                     Reducer reducer, int64_t cost = 1) {
  using Tree = ReductionTree<SegmentList, Reducer>;
  using State = typename Reducer::State;
  constexpr int64_t kMinRuns = 4;  // with fewer, a level costs more than it saves
  if (signals == 0 || slices == 0) return;
  Tree tree{segments, reducer, slices};
  Array<State> storage[Tree::kLevels];
  for (int level = 0; level < Tree::kLevels && tree.Runs(level) >= kMinRuns; ++level) {
    const int64_t runs = tree.Runs(level), length = Tree::RunLength(level);
    storage[level] = device.Allocate<State>(signals, runs, slices);
    State* const run_states = storage[level].get();
    ForEach(
        device, signals * runs, slices,
        TFS_LAMBDA(int64_t i, int64_t slice) {
          const int64_t first = i % runs * length;
          if (!tree.InOneSegment(first, first + length)) return;
          State state;
          tree.Reduce({i / runs, slice}, first, first + length, state);
          run_states[i * slices + slice] = state;
        },
        cost);
    tree.run_states[level] = run_states;
  }
  ForEach(
      device, signals * segments.count, slices,
      TFS_LAMBDA(int64_t i, int64_t index) {
        const int64_t segment = i % tree.segments.count;
        const Slice slice{i / tree.segments.count, index};
        State state;
        tree.Reduce(slice, tree.segments.Begin(segment), tree.segments.Begin(segment + 1), state);
        tree.reducer.Write(state, slice, segment);
      },
      cost * CeilDiv(segments.rows + 1, segments.count + 1));
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
