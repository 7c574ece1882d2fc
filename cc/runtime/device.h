// What a kernel needs from its host: memory, and threads or a stream.
//
// Kernels are compiled once per *target*, that is, per instruction set and for CUDA. Each target has its own
// device type, Cpu<isa> or Gpu, and the kernels are templates on it. See target.h.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "cc/runtime/error.h"

#ifdef __CUDACC__
#define TFS_INLINE __host__ __device__ __forceinline__
#else
#define TFS_INLINE inline __attribute__((always_inline))
#endif

namespace tf_spline {

constexpr int64_t kMaxInt32 = 2147483647;

TFS_INLINE constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
TFS_INLINE constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// std::lower_bound as an index, without branches: how many of `count` sorted values are below `bound`.
template <typename T>
TFS_INLINE int64_t LowerBound(const T* sorted, int64_t count, T bound) {
  int64_t low = 0;
  for (; count > 1; count -= count / 2) low += sorted[low + count / 2 - 1] < bound ? count / 2 : 0;
  return low + (count == 1 && sorted[low] < bound);
}

// Uninitialised device memory, aligned to 64 bytes. On a GPU it may be released while queued kernels still
// use it, because the allocator is stream-ordered.
template <typename T>
using Array = std::shared_ptr<T[]>;

struct Memory {
  std::function<std::shared_ptr<void>(int64_t bytes)> allocate;  // throws OutOfMemory

  template <typename T, typename... Sizes>
  Array<T> Allocate(Sizes... sizes) const {
    return std::static_pointer_cast<T[]>(allocate(CheckedSize({int64_t(sizes)...}) * sizeof(T)));
  }
};

struct Threads : Memory {
  int workers;
  std::function<void(std::function<void()>)> schedule;

  // Runs task(index, worker) for every index below `count`. No two running tasks share a `worker`, which is
  // below `workers`. Which worker takes a task varies from run to run, so results must not depend on it.
  void ParallelFor(int64_t count, const std::function<void(int64_t index, int worker)>& task) const;
};

enum class Isa { kBaseline, kAvx2, kAvx512 };

// The widest instruction set that this processor has, or a narrower one named by TF_SPLINE_ISA.
Isa ChosenIsa();
const char* IsaName(Isa isa);

// Requests transparent huge pages for a large, new buffer: page faults at every 4 KiB can cost as much as the
// arithmetic that fills it.
void PreferHugePages(void* data, int64_t bytes);

template <Isa>
struct Cpu : Threads {};

struct Gpu : Memory {
  void* stream;  // a cudaStream_t
  bool allow_tf32;
};

}  // namespace tf_spline
