// Stands in for NVIDIA's driver, as far as TensorFlow needs it to make GPU devices and copy tensors to and
// from them. It runs no kernels. MOCK_GPUS lists their compute capabilities, as in "60,80", and MOCK_DRIVER
// is the driver's CUDA version, as in 12020.
#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr size_t kMemoryBytes = size_t{2} << 30;

// Added to the addresses of device memory, so that host code which touches it crashes.
constexpr CUdeviceptr kDeviceBit = CUdeviceptr{1} << 60;

pid_t initialised_in = 0;
std::vector<int> capabilities;  // of the visible GPUs
thread_local CUcontext current = nullptr;

std::vector<int> Numbers(const char* list) {
  std::vector<int> numbers;
  std::istringstream text(list);
  for (int number; text >> number && number >= 0; text.ignore()) numbers.push_back(number);
  return numbers;
}

void* OnHost(CUdeviceptr pointer) { return reinterpret_cast<void*>(pointer ^ kDeviceBit); }
CUcontext ContextOf(CUdevice device) { return reinterpret_cast<CUcontext>(intptr_t{device} + 1); }

template <typename T, typename Value>
CUresult Answer(T* answer, Value value) {
  *answer = T(value);
  return CUDA_SUCCESS;
}

CUresult Copy(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return CUDA_SUCCESS;
}

}  // namespace

// Like the real one, this reads CUDA_VISIBLE_DEVICES once, and fails in a process forked afterwards.
CUresult cuInit(unsigned) {
  if (!initialised_in) {
    initialised_in = getpid();
    const std::vector<int> all = capabilities = Numbers(std::getenv("MOCK_GPUS"));
    if (const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
      capabilities.clear();
      for (const int i : Numbers(visible)) capabilities.push_back(all.at(i));
    }
  }
  if (initialised_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  return capabilities.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return Answer(version, std::atoi(std::getenv("MOCK_DRIVER"))); }
CUresult cuGetErrorName(CUresult, const char** name) { return Answer(name, "mock"); }
CUresult cuGetErrorString(CUresult, const char** text) { return Answer(text, "mock"); }

CUresult cuDeviceGetCount(int* count) {
  return initialised_in ? Answer(count, capabilities.size()) : CUDA_ERROR_NOT_INITIALIZED;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return Answer(device, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return Answer(bytes, kMemoryBytes); }

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  std::snprintf(name, size, "Mock %d", capabilities.at(device));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice device) {
  std::snprintf(id, size, "ffff:%02x:00.0", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return Answer(value, capabilities.at(device) / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return Answer(value, capabilities.at(device) % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:  // TensorFlow ignores GPUs with few.
      return Answer(value, 32);
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
      return Answer(value, 1);
    default:
      return Answer(value, 0);
  }
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
  *flags = 0;
  return Answer(active, 0);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Answer(context, ContextOf(device));
}
CUresult cuCtxSetCurrent(CUcontext context) { return Answer(&current, context); }
CUresult cuCtxGetCurrent(CUcontext* context) { return Answer(context, current); }
CUresult cuCtxGetDevice(CUdevice* device) { return Answer(device, reinterpret_cast<intptr_t>(current) - 1); }
CUresult cuDeviceCanAccessPeer(int* can, CUdevice, CUdevice) { return Answer(can, 0); }

CUresult cuMemGetInfo(size_t* free, size_t* total) { return Answer(free, *total = kMemoryBytes); }

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
  return Answer(pointer, mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t bytes) {
  void* memory;
  cuMemHostAlloc(&memory, bytes, 0);
  return Answer(pointer, CUdeviceptr(memory) | kDeviceBit);
}

// Newer TensorFlows allocate by reserving addresses and then mapping memory to them.
CUresult cuMemAddressReserve(CUdeviceptr* pointer, size_t bytes, size_t, CUdeviceptr, unsigned long long) {
  return cuMemAlloc(pointer, bytes);
}
CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return Answer(bytes, getpagesize());
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t, const CUmemAllocationProp*,
                     unsigned long long) {
  return Answer(handle, 1);
}
CUresult cuMemMap(CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) {
  return CUDA_SUCCESS;
}
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc*, size_t) { return CUDA_SUCCESS; }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return Copy(OnHost(to), from, bytes);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return Copy(to, OnHost(from), bytes);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  return Copy(OnHost(to), OnHost(from), bytes);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream) {
  std::fill_n(static_cast<unsigned*>(OnHost(to)), count, value);
  return CUDA_SUCCESS;
}

// Copies finish at once, so streams and events have no state.
CUresult cuStreamCreate(CUstream* stream, unsigned) { return Answer(stream, new char); }
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) { return Answer(stream, new char); }
CUresult cuEventCreate(CUevent* event, unsigned) { return Answer(event, new char); }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamQuery(CUstream) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent) { return CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }

// The same file serves as CUDA's other libraries, of which TensorFlow needs only these functions.
extern "C" {
int nvmlInit_v2() { return CUDA_SUCCESS; }
int cudaGetDeviceCount(int* count) { return cuDeviceGetCount(count); }
int cudaSetDevice(int device) { return cuCtxSetCurrent(ContextOf(device)); }
int cudaGetDevice(int* device) { return Answer(device, 0); }
int cudaFree(void*) { return CUDA_SUCCESS; }
}
