// Errors are exceptions inside the library; cc/ops converts them to TensorFlow's status.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <sstream>
#include <stdexcept>

namespace tf_spline {

struct InvalidArgument : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename... Parts>
[[noreturn]] __attribute__((noinline)) void Refuse(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw InvalidArgument(message.str());
}

template <typename... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) Refuse(parts...);
}

// The product of `sizes`, bounded so that the size in bytes cannot overflow either.
inline int64_t CheckedSize(std::initializer_list<int64_t> sizes) {
  constexpr int64_t kLimit = int64_t{1} << 48;
  int64_t product = 1;
  for (const int64_t size : sizes) {
    Require(size == 0 || product <= kLimit / size, "sizes overflow: an array would hold over 2^48 values");
    product *= size;
  }
  return product;
}

}  // namespace tf_spline
