// The rules are those of NVIDIA's "CUDA Compatibility": a binary runs on the later minor versions of its
// architecture, under any driver of its major CUDA version or a later one. Newer GPUs need the PTX, which a
// driver compiles only if it is at least as new as nvcc.
#include "cc/ops/gpu_support.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace tf_spline::ops {
namespace {

// CUDA numbers its versions as 1000 * major + 10 * minor.
#ifdef TFS_CUDA
constexpr int kNvccVersion = TFS_CUDA;
const std::vector<int> kArchitectures = {TFS_CUDA_ARCHITECTURES};  // ascending; the last also has PTX
#else
constexpr int kNvccVersion = 0;
const std::vector<int> kArchitectures;
#endif

constexpr int kOldestCapability = 70;  // with nvcc 12
constexpr int kOldestDriver = 12000;

// Values of CUdevice_attribute. This file compiles without CUDA's headers.
constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;

constexpr char kRebuild[] =
    "get nvcc 12 with `conda create -p ~/.tf-spline/cuda -c conda-forge cuda-nvcc=12.9`, and then compile "
    "the ops again with `./build.sh` or `pip install --force-reinstall --no-deps --no-cache-dir SOURCE`";

// Calls a driver function whose first parameter receives its result. Returns that, or 0 on failure.
template <typename... Arguments>
int QueryDriver(const char* name, Arguments... arguments) {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!driver) return 0;
  const auto function = reinterpret_cast<int (*)(int*, Arguments...)>(dlsym(driver, name));
  int result = 0;
  const bool succeeded = function && function(&result, arguments...) == 0;
  dlclose(driver);
  return succeeded ? result : 0;
}

int CapabilityOf(int gpu) {
  const int device = QueryDriver("cuDeviceGet", gpu);
  return 10 * QueryDriver("cuDeviceGetAttribute", kCapabilityMajor, device) +
         QueryDriver("cuDeviceGetAttribute", kCapabilityMinor, device);
}

std::string CudaName(int version) {
  return "CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

std::string ArchitectureName(int capability) { return "sm_" + std::to_string(capability); }

std::string Description() {
  if (kArchitectures.empty()) return "";
  std::string names;
  for (const int built : kArchitectures) names += (names.empty() ? "" : ", ") + ArchitectureName(built);
  return CudaName(kNvccVersion) + " for " + names + " and PTX";
}

std::string Problem(int capability) {
  const int driver = QueryDriver("cuDriverGetVersion");
  const std::string gpu = "The GPU is " + ArchitectureName(capability);
  const std::string old_driver = "The driver supports " + CudaName(driver);
  if (capability == 0) return "The CUDA kernels need an NVIDIA GPU.";
  if (capability < kOldestCapability) {
    return gpu + ", but the CUDA kernels need " + ArchitectureName(kOldestCapability) +
           " or newer. Use a newer GPU.";
  }
  if (driver < kOldestDriver) return old_driver + ". Update it to " + CudaName(kOldestDriver) + " or newer.";
  if (kArchitectures.empty()) {
    return std::string("The ops were compiled without CUDA kernels. To use the GPU, ") + kRebuild + ".";
  }
  const std::string built = ", but the kernels were compiled with " + Description();
  if (capability < kArchitectures.front()) return gpu + built + ". To use it, " + kRebuild + ".";
  const bool has_binary = std::any_of(kArchitectures.begin(), kArchitectures.end(), [&](int architecture) {
    return architecture / 10 == capability / 10 && architecture <= capability;
  });
  if (!has_binary && driver < kNvccVersion) {
    return old_driver + ", and cannot compile the PTX of " + CudaName(kNvccVersion) + " for this " +
           ArchitectureName(capability) +
           ". Update the driver, or compile the ops again with an nvcc that is " + "no newer than it.";
  }
  if (driver / 1000 < kNvccVersion / 1000) {
    return old_driver + built + ". Update the driver to 580 or newer, or " + kRebuild + ".";
  }
  return "";
}

// Not through TensorFlow's log, which is commonly silenced.
void PrintOnce(const std::string& problem) {
  static std::mutex mutex;
  static std::set<std::string> printed;
  const std::lock_guard lock(mutex);
  if (!printed.insert(problem).second) return;
  std::fprintf(stderr, "tf_spline's ops will run on the CPU instead of the GPU. %s\n", problem.c_str());
}

}  // namespace

bool CudaKernelsRunOn(int gpu) {
  const std::string problem = Problem(CapabilityOf(gpu));
  if (!problem.empty()) PrintOnce(problem);
  return problem.empty();
}

void WarnIfGpuIsUnused() {
  if (kArchitectures.empty() && QueryDriver("cuDeviceGetCount") > 0) PrintOnce(Problem(CapabilityOf(0)));
}

}  // namespace tf_spline::ops

const char* tf_spline_cuda_kernels() {
  static const std::string description = tf_spline::ops::Description();
  return description.c_str();
}

const char* tf_spline_gpu_problem(int capability) {
  thread_local std::string problem;
  problem = tf_spline::ops::Problem(capability);
  return problem.c_str();
}
