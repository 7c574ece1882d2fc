// Builds the trees from the top down. A node finds its splitting value by quickselect, and partitions each
// plane stably, so that its ids stay ascending. No inner loop has a branch that depends on a coordinate.
#include <numeric>
#include <utility>

#include "cc/search/lanes.h"
#include "cc/search/tree.h"

namespace tf_spline::search {
inline namespace TFS_TARGET {

constexpr int kSubtreeSize = 1 << 13;  // A task builds a whole subtree of this size, within its L2 cache.

template <typename T>
Interval<T> Bounds(const T* values, int64_t count) {
  if (count < kLanes<T>) {
    const auto [low, high] = std::minmax_element(values, values + count);
    return {*low, *high};
  }
  Vector<T> low = Load(values + count - kLanes<T>), high = low;
  for (int64_t i = 0; i + kLanes<T> < count; i += kLanes<T>) {
    low = Min(low, Load(values + i)), high = Max(high, Load(values + i));
  }
  return {LowestLane(low), -LowestLane(-high)};
}

// The smallest keys are those below `value`, and the first `ties` of the `equal` ones.
template <typename T>
struct Threshold {
  T value;
  int32_t ties, equal;
};

// Finds the threshold of the `wanted` smallest keys. `scratch` has room for all.
template <typename T>
Threshold<T> Select(const T* keys, int32_t count, int32_t wanted, T* scratch) {
  for (uint64_t random = count;; keys = scratch) {
    const auto draw = [&] {  // Knuth's linear congruential generator
      random = random * 6364136223846793005 + 1442695040888963407;
      return keys[(random >> 32) * count >> 32];
    };
    const T a = draw(), b = draw(), c = draw(), pivot = Max(Min(a, b), Min(Max(a, b), c));
    int32_t below = 0, equal = 0, kept = 0;
    for (int32_t i = 0; i < count; ++i) below += keys[i] < pivot, equal += keys[i] == pivot;
    if (below < wanted && wanted <= below + equal) return {pivot, wanted - below, equal};
    const T side = wanted <= below ? -1 : 1;
    for (int32_t i = 0; i < count; ++i) {
      const T key = scratch[kept] = keys[i];
      kept += side * key > side * pivot;
    }
    wanted -= wanted <= below ? 0 : below + equal;
    count = kept;
  }
}

template <typename Value>
void Permute(Value* values, const int32_t* destinations, int32_t count, Value* scratch) {
  for (int32_t i = 0; i < count; ++i) scratch[destinations[i]] = values[i];
  std::copy_n(scratch, count, values);
}

// A node, and scratch memory with room for its points.
template <typename T>
struct Subtree {
  Tree<T> tree;
  Node node;
  T *keys, *spare_values;
  int32_t *destinations, *spare_ids;

  Subtree Child(Node child) const {
    const int32_t skipped = child.begin - node.begin;
    return {tree, child, keys + skipped, spare_values + skipped, destinations + skipped, spare_ids + skipped};
  }

  void Build() const {
    Split();
    if (node.IsLeaf()) return;
    for (const Node child : {node.Left(), node.Right()}) {
      Subtree{tree, child, keys, spare_values, destinations, spare_ids}.Build();
    }
  }

  // Sets the node's box, and orders its points for its children.
  void Split() const {
    Interval<T>* const box = tree.Box(node);
    WidestAxes<T> widest;
    for (int64_t axis = 0; axis < tree.axes; ++axis) {
      box[axis] = Bounds(Values(axis), node.Size());
      widest.Update(axis, box[axis]);
    }
    tree.MinId(node) = tree.ids[node.begin];
    if (!node.IsLeaf() && widest.interval[0].Width() > 0)
      Partition(Values(widest.axis[0]), Values(widest.axis[1]));
  }

 private:
  T* Values(int64_t axis) const { return tree.Plane(axis) + node.begin; }

  void Partition(const T* by, const T* then_by) const {
    const int32_t count = node.Size(), left_size = node.Left().Size();
    Threshold<T> threshold = Select(by, count, left_size, spare_values);
    if (threshold.ties < threshold.equal) {  // The children must not both cover a plane of tied points.
      const T tied = threshold.value;
      for (int32_t i = 0; i < count; ++i) {
        const T tie_key = then_by[i];
        keys[i] = by[i] == tied ? tie_key : by[i] < tied ? -kInfinity<T> : kInfinity<T>;
      }
      threshold = Select(by = keys, count, left_size, spare_values);
    }
    for (int32_t i = 0, left = 0, ties = 0; i < count; ++i) {
      const bool is_tied = by[i] == threshold.value;
      const int32_t goes_left = (by[i] < threshold.value) | (is_tied & (ties < threshold.ties));
      const int32_t right = left_size + i - left;
      destinations[i] = right + goes_left * (left - right);
      left += goes_left, ties += is_tied;
    }
    for (int64_t axis = 0; axis < tree.axes; ++axis) Permute(Values(axis), destinations, count, spare_values);
    Permute(tree.ids + node.begin, destinations, count, spare_ids);
  }
};

}  // namespace TFS_TARGET

template <typename Device, typename T>
ForestStorage<T> BuildForest(const Device& device, const Cloud<T>& cloud) {
  const ForestStorage<T> storage(device, cloud);
  const Forest<T>& forest = storage.forest;
  const Tree<T> all = forest.all;
  const T* const positions = cloud.positions.values;
  ForEach(device, all.stride, all.axes, [=](int64_t point, int64_t axis) {
    all.Plane(axis)[point] = point < all.size ? positions[point * all.axes + axis] : 0;
  });
  std::iota(all.ids, all.ids + all.size, 0);
  std::fill_n(all.ids + all.size, kPlanePadding, 0);

  const Scratch<T> values(device, all.size, 2);
  const Scratch<int32_t> ids(device, all.size, 2);
  std::vector<Subtree<T>> level, next_level;
  for (int64_t graph = 0; graph < forest.graphs; ++graph) {
    const Tree<T> tree = forest[graph];
    const int64_t first = forest.first_node[graph];
    if (tree.size == 0) continue;
    level.push_back(
        {tree, tree.Root(), values[0] + first, values[1] + first, ids[0] + first, ids[1] + first});
  }
  const auto is_small = [](const Subtree<T>& subtree) { return subtree.node.Size() <= kSubtreeSize; };
  for (; !level.empty(); level = std::exchange(next_level, {})) {
    device.ParallelFor(level.size(),
                       [&](int64_t i, int) { is_small(level[i]) ? level[i].Build() : level[i].Split(); });
    for (const Subtree<T>& parent : level) {
      if (is_small(parent)) continue;
      next_level.push_back(parent.Child(parent.node.Left()));
      next_level.push_back(parent.Child(parent.node.Right()));
    }
  }
  return storage;
}

template ForestStorage<float> BuildForest(const Device&, const Cloud<float>&);
template ForestStorage<double> BuildForest(const Device&, const Cloud<double>&);

}  // namespace tf_spline::search
