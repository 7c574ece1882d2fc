// The loops of target.h on a CUDA stream. Include that file, not this one.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <string>
#include <vector>

#define TFS_DEVICE __device__
#define TFS_LAMBDA [=] __device__
#define TFS_TARGET gpu
#define TFS_UNROLL _Pragma("unroll")
#define TFS_ROLLED _Pragma("unroll 1")

namespace tf_spline {

using Device = Gpu;

inline namespace TFS_TARGET {

constexpr int kLoopThreads = 256;
constexpr int kWarpSize = 32;
constexpr unsigned kFullWarpMask = 0xffffffff;

inline void Check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

inline cudaStream_t Stream(const Gpu& device) { return static_cast<cudaStream_t>(device.stream); }

// Grids are one-dimensional, because the other two dimensions are limited to 65,535.
template <typename... Parameters, typename... Arguments>
void Launch(const Gpu& device, int64_t blocks, int threads, void (*kernel)(Parameters...),
            const Arguments&... arguments) {
  if (blocks == 0) return;
  Require(blocks <= kMaxInt32, "sizes overflow: a CUDA kernel would need ", blocks, " blocks");
  kernel<<<unsigned(blocks), threads, 0, Stream(device)>>>(arguments...);
  Check(cudaGetLastError());
}

__device__ inline int64_t GlobalThreadIndex() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

// As a __grid_constant__, a body can index the arrays that it captured without each thread copying them.
template <typename Body>
__global__ void ForEachKernel(int64_t count, const __grid_constant__ Body body) {
  if (GlobalThreadIndex() < count) body(GlobalThreadIndex());
}

template <typename Body>
__global__ void ForEach2DKernel(int64_t count, int64_t columns, const __grid_constant__ Body body) {
  const int64_t i = GlobalThreadIndex();
  if (i < count) body(i / columns, i % columns);
}

template <typename Body>
void ForEach(const Gpu& device, int64_t count, Body body, int64_t /* cost */ = 1) {
  Launch(device, CeilDiv(count, kLoopThreads), kLoopThreads, ForEachKernel<Body>, count, body);
}

template <typename Body>
void ForEach(const Gpu& device, int64_t rows, int64_t columns, Body body, int64_t /* cost */ = 1) {
  const int64_t count = rows * columns;
  Launch(device, CeilDiv(count, kLoopThreads), kLoopThreads, ForEach2DKernel<Body>, count, columns, body);
}

template <typename... Bodies>
__global__ void ForEachFusedKernel(Each<Bodies>... loops) {
  ((GlobalThreadIndex() < loops.count ? loops.body(GlobalThreadIndex()) : void()), ...);
}

template <typename... Bodies>
void ForEachFused(const Gpu& device, const Each<Bodies>&... loops) {
  const int64_t longest = std::max({loops.count...});
  Launch(device, CeilDiv(longest, kLoopThreads), kLoopThreads, ForEachFusedKernel<Bodies...>, loops...);
}

// Copies to the host, and synchronises the stream.
template <typename T>
std::vector<T> Fetch(const Gpu& device, const T* values, int64_t count) {
  std::vector<T> copy(count);
  Check(cudaMemcpyAsync(copy.data(), values, count * sizeof(T), cudaMemcpyDeviceToHost, Stream(device)));
  Check(cudaStreamSynchronize(Stream(device)));
  return copy;
}

template <typename T>
T Fetch(const Gpu& device, const T* value) {
  return Fetch(device, value, 1)[0];
}

// Copies to the device. `values` may be freed on return, since CUDA stages pageable memory at once.
template <typename T>
Array<T> Upload(const Gpu& device, const std::vector<T>& values) {
  const Array<T> copy = device.Allocate<T>(values.size());
  Check(cudaMemcpyAsync(copy.get(), values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice,
                        Stream(device)));
  return copy;
}

template <typename T>
void Zero(const Gpu& device, T* values, int64_t count) {
  if (count > 0) Check(cudaMemsetAsync(values, 0, count * sizeof(T), Stream(device)));
}

template <int kCount, typename Body>
__global__ void ReduceMaxKernel(int64_t count, const __grid_constant__ Body body, Maxima<kCount>* result) {
  Maxima<kCount> maxima;
  for (int64_t i = GlobalThreadIndex(); i < count; i += int64_t{gridDim.x} * blockDim.x) body(i, maxima);
  for (int i = 0; i < kCount; ++i) {
    for (int lanes = kWarpSize / 2; lanes > 0; lanes /= 2)
      maxima.Update(i, __shfl_xor_sync(kFullWarpMask, maxima.value[i], lanes));
    // A stale read of the result only costs an unneeded atomic.
    if (threadIdx.x % kWarpSize == 0 && maxima.value[i] > result->value[i]) {
      atomicMax(reinterpret_cast<long long*>(&result->value[i]), static_cast<long long>(maxima.value[i]));
    }
  }
}

template <int kCount>
class MaxReduction {
 public:
  explicit MaxReduction(const Gpu& device) : device_(device), result_(device.Allocate<Maxima<kCount>>(1)) {
    Check(cudaMemsetAsync(result_.get(), 0xff, sizeof(Maxima<kCount>), Stream(device)));  // all -1
  }

  template <typename Body>
  void Over(int64_t count, Body body) {
    constexpr int64_t kMaxBlocks = 512;  // fills a large GPU, and bounds the atomics
    const int64_t blocks = Min(CeilDiv(count, kLoopThreads), +kMaxBlocks);
    Launch(device_, blocks, kLoopThreads, ReduceMaxKernel<kCount, Body>, count, body, result_.get());
  }

  Maxima<kCount> Result() const { return Fetch(device_, result_.get()); }
  const Maxima<kCount>* OnDevice() const { return result_.get(); }  // no synchronisation

 private:
  const Gpu& device_;
  Array<Maxima<kCount>> result_;
};

}  // namespace TFS_TARGET
}  // namespace tf_spline
