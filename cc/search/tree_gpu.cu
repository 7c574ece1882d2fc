// Builds the trees a level at a time. One stable radix sort orders the points of all nodes of a level, each
// along its own widest axis, as estimated from a sample. The boxes are then fitted from the leaves up.
#include "cc/runtime/cub_gpu.h"
#include "cc/search/tree.h"

namespace tf_spline::search {
inline namespace TFS_TARGET {

constexpr int kAxisSamples = 32;
// A sort key holds the node's number, the coordinate as a float, and these bits of the second widest axis.
constexpr int kCoordinateBits = 32, kMaxTieBits = 8;

// Bits that order as the numbers do.
__device__ inline uint32_t OrderedBits(float value) {
  const uint32_t bits = __float_as_uint(value), sign = 1u << 31;
  return bits & sign ? ~bits : bits | sign;
}

template <typename T>
__device__ float Fraction(T value, Interval<T> of) {
  return (value - of.low) / (of.Width() > 0 ? of.Width() : 1);
}

template <typename T>
__device__ WidestAxes<T> EstimateAxes(graph::Positions<T> positions, const int32_t* ids, int64_t count) {
  WidestAxes<T> widest;
  for (int64_t axis = 0; axis < positions.axes; ++axis) {
    const auto sample = [&](int i) {
      return positions.values[ids[i * (count - 1) / (kAxisSamples - 1)] * positions.axes + axis];
    };
    Interval<T> bounds{sample(0), sample(0)};
    TFS_ROLLED for (int i = 1; i < kAxisSamples; ++i)
        bounds = {Min(bounds.low, sample(i)), Max(bounds.high, sample(i))};
    widest.Update(axis, bounds);
  }
  return widest;
}

inline void Sort(const Gpu& device, cub::DoubleBuffer<uint64_t> keys, cub::DoubleBuffer<int32_t>& ids,
                 int count, int bits) {
  WithCubScratch(device, [&](void* scratch, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, ids, count, 0, bits, Stream(device));
  });
}

// Sorts the ids within each block of `span` points.
template <typename T>
void SortLevel(const Gpu& device, const Cloud<T>& cloud, Forest<T> forest, int64_t span,
               cub::DoubleBuffer<int32_t>& order) {
  const graph::Positions<T> positions = cloud.positions;
  const int64_t blocks = forest.Blocks(span);
  const auto axes_storage = device.Allocate<WidestAxes<T>>(blocks);
  const auto key_storage = device.Allocate<uint64_t>(2, positions.nodes);
  WidestAxes<T>* const axes = axes_storage.get();
  uint64_t* const keys = key_storage.get();
  const int32_t *const ids = order.Current(), *const graph_of = cloud.batch.graph_of.get();
  ForEach(
      device, blocks, TFS_LAMBDA(int64_t block) {
        const int64_t graph = forest.GraphOfBlock(block, span);
        const Node node = forest[graph].Block(block - forest.FirstBlock(graph, span), span);
        if (node.Size() == 0) return;
        axes[block] = EstimateAxes(positions, ids + forest.first_node[graph] + node.begin, node.Size());
      });
  const int tie_bits = Min(64 - BitsFor(blocks) - kCoordinateBits, +kMaxTieBits);
  ForEach(
      device, positions.nodes, TFS_LAMBDA(int64_t i) {
        const int64_t graph = graph_of[i];
        const uint64_t block = forest.FirstBlock(graph, span) + (i - forest.first_node[graph]) / span;
        const WidestAxes<T>& widest = axes[block];
        const T* const point = positions.values + ids[i] * positions.axes;
        const uint32_t coordinate = OrderedBits(Fraction(point[widest.axis[0]], widest.interval[0]));
        const uint32_t tie =
            __saturatef(Fraction(point[widest.axis[1]], widest.interval[1])) * ((1 << tie_bits) - 1);
        keys[i] = (block << kCoordinateBits | coordinate) << tie_bits | tie;
      });
  Sort(device, {keys, keys + positions.nodes}, order, positions.nodes,
       BitsFor(blocks) + kCoordinateBits + tie_bits);
}

// Fits the boxes of the nodes that have at most `span` points, and that no smaller span covers.
template <typename T>
void FitLevel(const Gpu& device, Forest<T> forest, int64_t span) {
  ForEach(
      device, forest.Blocks(span), forest.all.axes, TFS_LAMBDA(int64_t block, int64_t axis) {
        const int64_t graph = forest.GraphOfBlock(block, span);
        const Tree<T> tree = forest[graph];
        const Node node = tree.Block(block - forest.FirstBlock(graph, span), span);
        if (node.Size() <= (span == kLeafSize ? 0 : span / 2)) return;
        Interval<T> bounds{kInfinity<T>, -kInfinity<T>};
        int32_t min_id = kMaxInt32;
        const auto cover = [&](Interval<T> part, int32_t id) {
          bounds = {Min(bounds.low, part.low), Max(bounds.high, part.high)};
          min_id = Min(min_id, id);
        };
        if (node.IsLeaf()) {
          for (int32_t i = node.begin; i < node.end; ++i)
            cover({tree.Plane(axis)[i], tree.Plane(axis)[i]}, tree.ids[i]);
        } else {
          cover(tree.Box(node.Left())[axis], tree.MinId(node.Left()));
          cover(tree.Box(node.Right())[axis], tree.MinId(node.Right()));
        }
        tree.Box(node)[axis] = bounds;
        if (axis == 0) tree.MinId(node) = min_id;
      });
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
ForestStorage<T> BuildForest(const Device& device, const Cloud<T>& cloud) {
  const ForestStorage<T> storage(device, cloud);
  const Tree<T> all = storage.forest.all;
  int64_t root_span = kLeafSize;
  while (root_span < cloud.batch.max_graph_nodes) root_span *= 2;

  const auto order_storage = device.template Allocate<int32_t>(2, all.size);
  int32_t* const unsorted = order_storage.get();
  ForEach(device, all.size, TFS_LAMBDA(int64_t i) { unsorted[i] = i; });
  cub::DoubleBuffer<int32_t> order(unsorted, unsorted + all.size);
  for (int64_t span = root_span; span > kLeafSize; span /= 2)
    SortLevel(device, cloud, storage.forest, span, order);

  const int32_t* const ids = order.Current();
  const T* const positions = cloud.positions.values;
  ForEach(
      device, all.axes, all.stride, TFS_LAMBDA(int64_t axis, int64_t i) {
        all.Plane(axis)[i] = i < all.size ? positions[ids[i] * all.axes + axis] : 0;
        if (axis == 0) all.ids[i] = i < all.size ? ids[i] : 0;
      });
  for (int64_t span = kLeafSize; span <= root_span; span *= 2) FitLevel(device, storage.forest, span);
  return storage;
}

template ForestStorage<float> BuildForest(const Device&, const Cloud<float>&);
template ForestStorage<double> BuildForest(const Device&, const Cloud<double>&);

}  // namespace tf_spline::search
