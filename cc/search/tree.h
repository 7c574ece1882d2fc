// A k-d tree for each graph of a batch.
//
// A graph's points are reordered, so that each node of its tree is a range of them. A node is split along its
// widest axis, and its left child gets the largest power of two of its points. So the tree's shape depends on
// its size alone, whatever the points are: every aligned block of 2^n points is a node, and no links are
// stored.
#pragma once

#include <limits>

#include "cc/graph/batch.h"

namespace tf_spline::search {

constexpr int kLeafSize = 16;      // one AVX-512 vector of floats
constexpr int kPlanePadding = 32;  // so that a vector or a warp may read past the last point

template <typename T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

// A range of one graph's points, in the tree's order.
struct Node {
  int32_t begin, end;

  TFS_INLINE int32_t Size() const { return end - begin; }
  TFS_INLINE bool IsLeaf() const { return Size() <= kLeafSize; }
  TFS_INLINE bool Contains(int32_t point) const { return begin <= point && point < end; }
  TFS_INLINE int32_t Middle() const {
#ifdef __CUDA_ARCH__
    return begin + (1 << (31 - __clz(Size() - 1)));
#else
    return begin + (1 << (31 - __builtin_clz(Size() - 1)));
#endif
  }
  TFS_INLINE Node Left() const { return {begin, Middle()}; }
  TFS_INLINE Node Right() const { return {Middle(), end}; }
  // Its number in an in-order traversal: even for leaves, and odd for the others.
  TFS_INLINE int32_t Index() const { return IsLeaf() ? begin / kLeafSize * 2 : Middle() / kLeafSize * 2 - 1; }
};

template <typename T>
struct Interval {
  T low, high;

  TFS_INLINE T Width() const { return high - low; }
};

// The two widest axes of a box. A node is split along the first, and ties are split along the second.
template <typename T>
struct WidestAxes {
  int64_t axis[2] = {};
  Interval<T> interval[2] = {};

  TFS_INLINE void Update(int64_t next_axis, Interval<T> next) {
    if (next.Width() > interval[0].Width()) {
      axis[1] = axis[0], interval[1] = interval[0];
      axis[0] = next_axis, interval[0] = next;
    } else if (next.Width() > interval[1].Width()) {
      axis[1] = next_axis, interval[1] = next;
    }
  }
};

template <typename T>
struct Tree {
  int64_t size, axes, stride;
  T* planes;           // [axes, stride]: the coordinates
  int32_t* ids;        // [stride]: each point's row in the batch
  Interval<T>* boxes;  // [tree nodes, axes]: the bounding boxes
  int32_t* min_ids;    // [tree nodes]

  TFS_INLINE Node Root() const { return {0, int32_t(size)}; }
  TFS_INLINE T* Plane(int64_t axis) const { return planes + axis * stride; }
  TFS_INLINE Interval<T>* Box(Node node) const { return boxes + node.Index() * axes; }
  TFS_INLINE int32_t& MinId(Node node) const { return min_ids[node.Index()]; }

  // The `index`th block of `span` points. It is empty if there is none.
  TFS_INLINE Node Block(int64_t index, int64_t span) const {
    const int64_t begin = index * span, end = begin + span;
    return {int32_t(begin < size ? begin : size), int32_t(end < size ? end : size)};
  }
};

// The trees of a batch, one after another in the same arrays.
template <typename T>
struct Forest {
  Tree<T> all;
  int64_t graphs;
  const int64_t* first_node;  // [graphs + 1]

  // Numbers all graphs' blocks of `span` points. A spare number for each graph saves a prefix sum.
  TFS_INLINE int64_t FirstBlock(int64_t graph, int64_t span) const {
    return first_node[graph] / span + graph;
  }
  TFS_INLINE int64_t Blocks(int64_t span) const { return all.size / span + graphs; }
  TFS_INLINE int64_t GraphOfBlock(int64_t block, int64_t span) const {
    int64_t graph = 0;
    for (int64_t count = graphs; count > 1; count -= count / 2) {
      graph += FirstBlock(graph + count / 2, span) <= block ? count / 2 : 0;
    }
    return graph;
  }

  TFS_INLINE Tree<T> operator[](int64_t graph) const {
    const int64_t first = first_node[graph], first_box = 2 * FirstBlock(graph, kLeafSize);
    return {first_node[graph + 1] - first,
            all.axes,
            all.stride,
            all.planes + first,
            all.ids + first,
            all.boxes + first_box * all.axes,
            all.min_ids + first_box};
  }
};

// Checked points.
template <typename T>
struct Cloud {
  graph::Positions<T> positions;
  graph::Batch batch;
};

// Owns a forest's memory. Kernels take the `forest` alone.
template <typename T>
struct ForestStorage {
  Array<T> planes;
  Array<int32_t> ids, min_ids;
  Array<Interval<T>> boxes;
  Forest<T> forest;

  ForestStorage(const Memory& memory, const Cloud<T>& cloud)
      : forest{{cloud.positions.nodes, cloud.positions.axes, cloud.positions.nodes + kPlanePadding},
               cloud.batch.graphs,
               cloud.batch.first_node.get()} {
    Tree<T>& all = forest.all;
    const int64_t tree_nodes = 2 * forest.Blocks(kLeafSize);
    all.planes = (planes = memory.Allocate<T>(all.axes, all.stride)).get();
    all.ids = (ids = memory.Allocate<int32_t>(all.stride)).get();
    all.boxes = (boxes = memory.Allocate<Interval<T>>(tree_nodes, all.axes)).get();
    all.min_ids = (min_ids = memory.Allocate<int32_t>(tree_nodes)).get();
  }
};

// As graph::CheckedBatch, and also refuses coordinates whose squared distances could overflow.
template <typename Device, typename T>
Cloud<T> CheckedCloud(const Device& device, graph::Positions<T> positions, graph::Indices node_counts);

// The cloud must have a point. The devices order the points differently, which no search's result depends on.
template <typename Device, typename T>
ForestStorage<T> BuildForest(const Device& device, const Cloud<T>& cloud);

}  // namespace tf_spline::search
