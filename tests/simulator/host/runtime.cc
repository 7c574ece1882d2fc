// A mock of the CUDA runtime's launches, copies and errors. Everything runs synchronously, on the calling
// thread.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstring>
#include <utility>

#include "tests/simulator/host/kernels.h"
#include "tests/simulator/host/stream.h"
#include "tests/simulator/ptx/fault.h"
#include "tests/simulator/ptx/launch.h"
#include "tests/simulator/ptx/options.h"

namespace simulator {
namespace {

constexpr int kMaxParameterBytes = 4096;

struct CallConfiguration {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
};

thread_local CallConfiguration configuration;
thread_local cudaError_t last_error = cudaSuccess;
thread_local std::string last_fault;

// Appends a line for events.py.
void Log(const Stream& stream, const char* kind, int64_t bytes = 0, const char* kernel = "",
         LaunchShape shape = {}) {
  static std::FILE* const file =
      GetOptions().log.empty() ? nullptr : std::fopen(GetOptions().log.c_str(), "a");
  if (!file) return;
  std::fprintf(file, "%s\t%s\t%ld\t%s\t%u\t%u\n", stream.op.c_str(), kind, bytes, kernel, shape.blocks,
               shape.threads);
  std::fflush(file);
}

// Runs body(stream), and converts a fault to a CUDA error whose text describes it.
template <typename Body>
cudaError_t OnStream(cudaStream_t stream, Body body) try {
  if (!stream) Fail("work on the default stream, instead of the op's");
  body(*reinterpret_cast<const Stream*>(stream));
  return cudaSuccess;
} catch (const std::exception& fault) {
  last_fault = std::string("simulator: ") + fault.what();
  return last_error = cudaErrorLaunchFailure;
}

std::byte* OnDevice(const Stream& stream, const void* pointer, size_t bytes, bool writes) {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  return GlobalMemory(stream.tensors()).Find(address, bytes, writes).Translate(address);
}

LaunchShape CheckedShape(Kernel& kernel, dim3 grid, dim3 block, size_t shared) {
  const Program& program = kernel.Decoded();
  if (grid.y != 1 || grid.z != 1 || block.y != 1 || block.z != 1)
    Fail("grids and blocks must have one dimension");
  if (int(grid.x) < 1 || block.x < 1 || block.x > unsigned(program.max_threads)) {
    Fail("invalid launch of ", grid.x, " blocks of ", block.x, " threads");
  }
  if (program.parameter_bytes > kMaxParameterBytes)
    Fail("too many bytes of parameters: ", program.parameter_bytes);
  if (shared > (kernel.dynamic_shared_limit ?: kDefaultSharedLimit - program.shared_bytes)) {
    Fail("too much shared memory: ", program.shared_bytes, " static and ", shared, " dynamic bytes");
  }
  return {grid.x, block.x, uint32_t(shared)};
}

cudaError_t LaunchOn(cudaStream_t handle, Kernel& kernel, dim3 grid, dim3 block, void** arguments,
                     size_t shared) {
  return OnStream(handle, [&](const Stream& stream) {
    try {
      const LaunchShape shape = CheckedShape(kernel, grid, block, shared);
      GlobalMemory memory(stream.tensors());
      Log(stream, "launch", Launch(kernel.Decoded(), shape, arguments, memory), kernel.name.c_str(), shape);
    } catch (const Fault& fault) {
      Fail(fault.what(), "\n  of ", Demangled(kernel.name));
    }
  });
}

}  // namespace
}  // namespace simulator

using namespace simulator;

extern "C" {

// What nvcc's generated host code calls.
void** __cudaRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**, ...) {}
void __cudaRegisterFunction(void**, const char* stub, char*, const char* name, ...) {
  RegisterKernel(stub, name);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  configuration = {grid, block, shared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
  *grid = configuration.grid;
  *block = configuration.block;
  *shared = configuration.shared;
  *stream = configuration.stream;
  return cudaSuccess;
}

// CUDA 13 launches through these two, and CUDA 12 through the third.
cudaError_t __cudaGetKernel(Kernel** kernel, const void* stub) {
  *kernel = &FindKernel(stub);
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(Kernel* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                               cudaStream_t stream) {
  return LaunchOn(stream, *kernel, grid, block, arguments, shared);
}

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared,
                             cudaStream_t stream) {
  return LaunchOn(stream, FindKernel(stub), grid, block, arguments, shared);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* stub, void** arguments) {
  return cudaLaunchKernel(stub, launch->gridDim, launch->blockDim, arguments, launch->dynamicSmemBytes,
                          launch->stream);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t handle) {
  return OnStream(handle, [&](const Stream& stream) {
    if (bytes > 0) std::memset(OnDevice(stream, to, bytes, /*writes=*/true), value, bytes);
    Log(stream, "memset", bytes);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t handle) {
  return OnStream(handle, [&](const Stream& stream) {
    if (bytes > 0) {
      std::memcpy(kind == cudaMemcpyDeviceToHost ? to : OnDevice(stream, to, bytes, /*writes=*/true),
                  kind == cudaMemcpyHostToDevice ? from : OnDevice(stream, from, bytes, /*writes=*/false),
                  bytes);
    }
    Log(stream, "copy", bytes);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return OnStream(handle, [](const Stream& stream) { Log(stream, "wait"); });
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorLaunchFailure ? last_fault.c_str() : "simulator: an invalid or unknown request";
}

}  // extern "C"
