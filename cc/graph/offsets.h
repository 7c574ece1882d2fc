// Where each edge's source lies relative to its target: the start of all geometric pseudo-coordinates.
#pragma once

#include "cc/graph/batch.h"

namespace tf_spline::graph {

// Which edges share a scale: the largest absolute component of their offsets, or 1 if that is 0.
enum class Scope { kUnscaled, kGraph, kTarget };

template <typename T>
struct Offsets {
  T* values;        // [edges, axes], divided by their scale
  T* scales;        // [edges]
  int32_t* groups;  // [edges]: the graph or the target whose edges share that scale
};

template <typename Device, typename T>
void EdgeOffsets(const Device& device, const Batch& batch, Positions<T> positions, Scope scope,
                 Offsets<T> out);

}  // namespace tf_spline::graph
