// Shapes that may be partly unknown, so that one check serves both an op's shape function and its kernel.
#pragma once

#include <functional>
#include <ostream>
#include <vector>

#include "cc/runtime/error.h"

namespace tf_spline::ops {

constexpr int64_t kUnknown = -1;

struct Shape {
  std::vector<int64_t> sizes;
  bool ranked = true;

  Shape(std::initializer_list<int64_t> list) : sizes(list) {}
  static Shape Unranked() {
    Shape shape{};
    shape.ranked = false;
    return shape;
  }

  int Rank() const { return sizes.size(); }

  // A negative axis counts from the end. Unknown for an axis that is not there.
  int64_t operator[](int axis) const {
    if (axis < 0) axis += Rank();
    return axis >= 0 && axis < Rank() ? sizes[axis] : kUnknown;
  }

  bool Fits(const Shape& other) const {
    if (!ranked || !other.ranked) return true;
    for (int axis = 0; axis < Rank(); ++axis) {
      if (sizes[axis] != other[axis] && sizes[axis] != kUnknown && other[axis] != kUnknown) return false;
    }
    return Rank() == other.Rank();
  }
};

inline std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '[';
  for (int axis = 0; axis < shape.Rank(); ++axis) {
    out << (axis ? ", " : "");
    shape[axis] == kUnknown ? out << '?' : out << shape[axis];
  }
  return out << ']';
}

using Shapes = std::vector<Shape>;

// What is known of an op's inputs.
struct Inputs {
  Shapes shapes;
  std::function<int64_t(int input, const char* name)> count;  // an integer scalar that counts something

  const Shape& operator[](int input) const { return shapes[input]; }
};

inline void Expect(const char* name, const Shape& shape, const Shape& wanted, const char* meaning) {
  Require(shape.Fits(wanted), name, " must have shape ", wanted, " (", meaning, "), got ", shape);
}

}  // namespace tf_spline::ops
