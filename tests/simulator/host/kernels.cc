#include "tests/simulator/host/kernels.h"

#include <cxxabi.h>

#include <fstream>
#include <map>
#include <mutex>
#include <sstream>

#include "tests/simulator/ptx/decoder.h"
#include "tests/simulator/ptx/options.h"

namespace simulator {
namespace {

// Filled while the library loads, and only read afterwards.
std::map<const void*, Kernel>& Kernels() {
  static auto* const kernels = new std::map<const void*, Kernel>;
  return *kernels;
}

const std::vector<std::string>& Modules() {
  static const auto* const modules = [] {
    auto texts = std::make_unique<std::vector<std::string>>();
    std::istringstream paths(GetOptions().ptx);
    for (std::string path; std::getline(paths, path, ':');) {
      std::ostringstream text;
      if (!(text << std::ifstream(path).rdbuf())) Fail("cannot read ", path);
      texts->push_back(std::move(text).str());
    }
    return texts.release();
  }();
  return *modules;
}

}  // namespace

const Program& Kernel::Decoded() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  for (const std::string& module : Modules()) {
    if (!program) program = Decoder::Decode(module, name);
  }
  if (!program) Fail("there is no PTX for this kernel");
  return *program;
}

void RegisterKernel(const void* stub, const char* name) { Kernels()[stub].name = name; }

Kernel& FindKernel(const void* stub) { return Kernels().at(stub); }

std::string Demangled(const std::string& name) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return text ? text.get() : name;
}

}  // namespace simulator
