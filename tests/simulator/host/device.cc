// A mock of the CUDA runtime's device queries: one GPU of the chosen architecture.
#include <cuda_runtime_api.h>

#include <climits>

#include "tests/simulator/host/kernels.h"
#include "tests/simulator/ptx/options.h"

using namespace simulator;

namespace {

// The values of an H100, so that CUB sizes its grids as it would there.
constexpr int kMultiprocessors = 132, kBlocksPerMultiprocessor = 2;

// The most shared memory that a block may request (CUDA C++ Programming Guide, "Technical Specifications").
int MaxSharedBytes() {
  const int architecture = GetOptions().architecture;
  return (architecture >= 90 ? 227 : architecture >= 80 ? 163 : architecture >= 75 ? 64 : 96) << 10;
}

cudaError_t Return(int* result, int value) {
  *result = value;
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) { return Return(count, 1); }
cudaError_t cudaGetDevice(int* device) { return Return(device, 0); }
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return Return(value, GetOptions().architecture / 10);
    case cudaDevAttrComputeCapabilityMinor:
      return Return(value, GetOptions().architecture % 10);
    case cudaDevAttrMultiProcessorCount:
      return Return(value, kMultiprocessors);
    case cudaDevAttrMaxGridDimX:
      return Return(value, INT_MAX);
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return Return(value, kDefaultSharedLimit);
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return Return(value, MaxSharedBytes());
    default:
      return cudaErrorInvalidValue;
  }
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  attributes->ptxVersion = attributes->binaryVersion = GetOptions().architecture;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value > MaxSharedBytes())
    return cudaErrorInvalidValue;
  FindKernel(stub).dynamic_shared_limit = value;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t,
                                                                   unsigned) {
  return Return(blocks, kBlocksPerMultiprocessor);
}

}  // extern "C"
