// Reduces groups of consecutive items, in a fixed order, without making one thread walk through a huge group.
//
// The items are cut into aligned *runs* of 256, and of 256^2. One loop per run length reduces the runs that
// lie within a single group. The last loop has a thread for each group, which takes whole runs where it can.
#pragma once

#include "cc/runtime/target.h"

namespace tf_spline {
inline namespace TFS_TARGET {

// Group g has the items from begin[g] up to begin[g + 1]. Item i is row members[i], or row i if that is null.
template <typename Index>
struct Groups {
  const Index* begin;
  const int32_t* members;
  int64_t count, rows;

  TFS_INLINE int64_t Begin(int64_t group) const { return begin[group]; }
  TFS_INLINE int32_t Member(int64_t item) const { return members ? members[item] : item; }
};

// The same groups are reduced once for each signal and each lane, which is a few neighbouring channels.
struct Lane {
  int64_t signal, index;
};

template <typename Grouped, typename Reducer>
struct GroupTree {
  using State = typename Reducer::State;
  static constexpr int kLevels = 2, kFanIn = 256;

  Grouped groups;
  Reducer reducer;
  int64_t lanes;
  State* of_runs[kLevels] = {};  // [signals, runs, lanes], or null for a level that is not built

  TFS_INLINE static int64_t RunLength(int level) { return level == 0 ? kFanIn : kFanIn * kFanIn; }
  TFS_INLINE int64_t Runs(int level) const { return groups.rows / RunLength(level); }

  TFS_DEVICE bool InOneGroup(int64_t first, int64_t end) const {
    int64_t low = 0, high = groups.count;
    while (high - low > 1) {
      const int64_t middle = (low + high) / 2;
      groups.Begin(middle) <= first ? low = middle : high = middle;
    }
    return end <= groups.Begin(low + 1);
  }

  TFS_DEVICE void Reduce(Lane lane, int64_t first, int64_t end, State& total) const {
    if (end - first < kFanIn) return reducer.Add(total, lane, first, end);
    while (first < end) {
      const auto has_run = [&](int level) {
        return of_runs[level] && first % RunLength(level) == 0 && first + RunLength(level) <= end;
      };
      if (has_run(0)) {
        const int level = has_run(1);
        const int64_t run = lane.signal * Runs(level) + first / RunLength(level);
        reducer.Merge(total, of_runs[level][run * lanes + lane.index]);
        first += RunLength(level);
      } else {
        const int64_t stop = Min(RoundUp(first + 1, kFanIn), end);
        State part;
        reducer.Add(part, lane, first, stop);
        reducer.Merge(total, part);
        first = stop;
      }
    }
  }
};

// `groups` has the `count`, `rows` and Begin of Groups. An item handles `cost` values. A Reducer has:
//
//   struct State;                                     // starts as that of no items
//   void Add(State&, Lane, int64_t first, int64_t end) const;  // takes in these items
//   void Merge(State&, const State& of_later_items) const;
//   void Write(const State&, Lane, int64_t group) const;
template <typename Grouped, typename Reducer>
void ReduceGroups(const Device& device, Grouped groups, int64_t signals, int64_t lanes, Reducer reducer,
                  int64_t cost = 1) {
  using Tree = GroupTree<Grouped, Reducer>;
  using State = typename Reducer::State;
  constexpr int64_t kMinRuns = 4;  // for a level to repay its loop
  if (signals == 0 || lanes == 0) return;
  Tree tree{groups, reducer, lanes};
  Array<State> storage[Tree::kLevels];
  for (int level = 0; level < Tree::kLevels && tree.Runs(level) >= kMinRuns; ++level) {
    const int64_t runs = tree.Runs(level), length = Tree::RunLength(level);
    storage[level] = device.Allocate<State>(signals, runs, lanes);
    State* const of_runs = storage[level].get();
    ForEach(
        device, signals * runs, lanes,
        TFS_LAMBDA(int64_t i, int64_t lane) {
          const int64_t first = i % runs * length;
          if (!tree.InOneGroup(first, first + length)) return;
          State state;
          tree.Reduce({i / runs, lane}, first, first + length, state);
          of_runs[i * lanes + lane] = state;
        },
        cost);
    tree.of_runs[level] = of_runs;
  }
  ForEach(
      device, signals * groups.count, lanes,
      TFS_LAMBDA(int64_t i, int64_t index) {
        const int64_t group = i % tree.groups.count;
        const Lane lane{i / tree.groups.count, index};
        State state;
        tree.Reduce(lane, tree.groups.Begin(group), tree.groups.Begin(group + 1), state);
        tree.reducer.Write(state, lane, group);
      },
      cost * CeilDiv(groups.rows + 1, groups.count + 1));
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
