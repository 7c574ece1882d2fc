// The loops of target.h on threads. Include that file, not this one.
#pragma once

#include <algorithm>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#define TFS_DEVICE
#define TFS_LAMBDA [=]

namespace tf_spline {

#if defined(__AVX512F__)
#define TFS_TARGET avx512
using Device = Cpu<Isa::kAvx512>;
#elif defined(__AVX2__)
#define TFS_TARGET avx2
using Device = Cpu<Isa::kAvx2>;
#else
#define TFS_TARGET baseline
using Device = Cpu<Isa::kBaseline>;
#endif

inline namespace TFS_TARGET {

constexpr int64_t kLoopGrain = 1 << 14;  // values per task of a parallel loop

// Runs body(begin, end, worker) on consecutive ranges of `grain` indices.
template <typename Body>
void ForRanges(const Device& device, int64_t count, int64_t grain, Body body) {
  device.ParallelFor(CeilDiv(count, grain), [&](int64_t range, int worker) {
    body(range * grain, std::min(count, (range + 1) * grain), worker);
  });
}

// The grain size for `count` calls that each handle `cost` values. A short loop stays on one thread: waking
// another, and moving the data to its cache, takes as long as the loop.
inline int64_t Grain(int64_t count, int64_t cost) {
  constexpr int64_t kMaxSerialValues = 8 * kLoopGrain;
  return count <= kMaxSerialValues / cost ? count + 1 : CeilDiv(kLoopGrain, cost);
}

template <typename Body>
void ForEach(const Device& device, int64_t rows, int64_t columns, Body body, int64_t cost = 1) {
  if (columns == 0) return;
  ForRanges(device, rows, Grain(rows, columns * cost), [&](int64_t begin, int64_t end, int) {
    const Body local = body;  // stores cannot alias a local copy's captures, so the loop can be vectorised
    const int64_t width = columns;
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t column = 0; column < width; ++column) local(row, column);
    }
  });
}

template <typename Body>
void ForEach(const Device& device, int64_t count, Body body, int64_t cost = 1) {
  ForRanges(device, count, Grain(count, cost), [&](int64_t begin, int64_t end, int) {
    const Body local = body;
    for (int64_t i = begin; i < end; ++i) local(i);
  });
}

template <typename... Bodies>
void ForEachFused(const Device& device, const Each<Bodies>&... loops) {
  (ForEach(device, loops.count, loops.body), ...);
}

template <int kCount>
class MaxReduction {
 public:
  explicit MaxReduction(const Device& device) : device_(device), per_worker_(device.workers) {}

  template <typename Body>
  void Over(int64_t count, Body body) {
    ForRanges(device_, count, Grain(count, 1), [&](int64_t begin, int64_t end, int worker) {
      const Body local = body;
      Maxima<kCount> maxima = per_worker_[worker];
      for (int64_t i = begin; i < end; ++i) local(i, maxima);
      per_worker_[worker] = maxima;
    });
  }

  Maxima<kCount> Result() const {
    Maxima<kCount> result;
    for (const auto& maxima : per_worker_) {
      for (int i = 0; i < kCount; ++i) result.Update(i, maxima.value[i]);
    }
    return result;
  }

 private:
  const Device& device_;
  std::vector<Maxima<kCount>> per_worker_;
};

template <typename T>
T Fetch(const Device&, const T* value) {
  return *value;
}

template <typename T>
void Zero(const Device& device, T* values, int64_t count) {
  ForRanges(device, count, 16 * kLoopGrain,
            [&](int64_t begin, int64_t end, int) { std::fill(values + begin, values + end, T{}); });
}

// Adds `parts` arrays of `size` values, in order, to `sum`.
template <typename T>
void AddParts(const Device& device, const T* part, int64_t parts, int64_t size, T* sum) {
  ForRanges(device, parts > 0 ? size : 0, kLoopGrain, [&](int64_t begin, int64_t end, int) {
    for (int64_t p = 0; p < parts; ++p) {
      for (int64_t i = begin; i < end; ++i) sum[i] += part[p * size + i];
    }
  });
}

// Blocked summation: sets `sum` to the total of what add(i) adds to it, for i from `begin` to `end`. After
// every `block` calls it is flushed to a double-precision total, which bounds the rounding error.
template <typename T, typename Add>
void SumInBlocks(int64_t begin, int64_t end, int64_t block, T* sum, int64_t size, Add add) {
  std::vector<double> total(end - begin > block ? size : 0);
  for (int64_t first = begin; first < end; first += block) {
    std::fill_n(sum, size, 0);
    for (int64_t i = first; i < Min(first + block, end); ++i) add(i);
    for (size_t i = 0; i < total.size(); ++i) total[i] += sum[i];
  }
  std::copy(total.begin(), total.end(), sum);
}

// Runs task(index, worker, part) for every index. If `sum` is not null, each fixed range of tasks adds to its
// own partial sum, and `sum` gets their total, so the result is bitwise deterministic. At most `block` tasks
// accumulate in the precision of T.
template <typename T, typename Task>
void SumOverTasks(const Device& device, int64_t count, T* sum, int64_t size, Task task,
                  int64_t block = kMaxInt32) {
  if (!sum) return device.ParallelFor(count, [&](int64_t i, int worker) { task(i, worker, nullptr); });
  const int64_t runs = std::min<int64_t>(device.workers, count);
  const Array<T> later_parts = device.Allocate<T>(runs - 1, size);
  device.ParallelFor(runs, [&](int64_t run, int worker) {
    T* const part = run == 0 ? sum : &later_parts[(run - 1) * size];
    SumInBlocks(count * run / runs, count * (run + 1) / runs, block, part, size,
                [&](int64_t i) { task(i, worker, part); });
  });
  AddParts(device, later_parts.get(), runs - 1, size, sum);
}

// Private buffers, by default one for each worker.
template <typename T>
class Scratch {
 public:
  Scratch(const Device& device, int64_t count, int64_t buffers) : stride_(RoundUp(count, 64)) {
#ifdef __SANITIZE_ADDRESS__  // poisoned gaps reveal an overrun from one buffer into the next
    stride_ += 64;
    data_ = device.Allocate<T>(buffers, stride_);
    for (int i = 0; i < buffers; ++i)
      ASAN_POISON_MEMORY_REGION((*this)[i] + count, (stride_ - count) * sizeof(T));
#else
    data_ = device.Allocate<T>(buffers, stride_);
#endif
  }
  Scratch(const Device& device, int64_t count) : Scratch(device, count, device.workers) {}
  T* operator[](int worker) const { return data_.get() + worker * stride_; }

 private:
  int64_t stride_;
  Array<T> data_;
};

}  // namespace TFS_TARGET
}  // namespace tf_spline
