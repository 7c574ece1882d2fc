// The kernels that nvcc's host code registers, and their PTX.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "tests/simulator/ptx/program.h"

namespace simulator {

constexpr size_t kDefaultSharedLimit = 48 << 10;

struct Kernel {
  std::string name;                 // mangled
  size_t dynamic_shared_limit = 0;  // once cudaFuncSetAttribute has set it
  std::unique_ptr<Program> program;

  const Program& Decoded();  // on first use
};

// `stub` is the host function by which the runtime's callers name a kernel.
void RegisterKernel(const void* stub, const char* name);
Kernel& FindKernel(const void* stub);

std::string Demangled(const std::string& name);

}  // namespace simulator
