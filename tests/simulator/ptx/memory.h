// Global memory: the regions that a kernel may touch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace simulator {

struct Region {
  uint64_t address = 0, size = 0;  // as the device sees it
  std::byte* data = nullptr;
  bool writable = false;

  // For memory that has the same address on the host, such as a tensor's.
  static Region At(void* data, uint64_t size, bool writable) {
    return {reinterpret_cast<uint64_t>(data), size, static_cast<std::byte*>(data), writable};
  }

  bool Holds(uint64_t first, uint64_t bytes) const {
    return bytes <= size && first - address <= size - bytes;
  }
  std::byte* Translate(uint64_t at) const { return data + (at - address); }
};

// Fills memory with bits that are NaN in every floating-point type, and a large negative integer.
void FillWithGarbage(std::span<std::byte> memory);

// Prepares fresh global memory: garbage, or zeros when blocks are sampled.
void Initialise(std::span<std::byte> memory);

// Device memory, or null if that is too much.
// Addresses lie far apart, are never reused, and make the host crash if it dereferences them.
std::shared_ptr<void> Allocate(uint64_t bytes);
std::shared_ptr<void> AllocateConstant(std::span<const std::byte> contents);

// The allocations, and the tensors of one op.
class GlobalMemory {
 public:
  explicit GlobalMemory(std::vector<Region> tensors) : known_(std::move(tensors)) {}

  // Fails unless one region allows the whole access.
  Region Find(uint64_t address, uint64_t bytes, bool writes);

 private:
  std::vector<Region> known_;
};

}  // namespace simulator
