#include "tests/simulator/ptx/memory.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>

#include "tests/simulator/ptx/fault.h"
#include "tests/simulator/ptx/options.h"

namespace simulator {
namespace {

constexpr uint64_t kMaxAllocation = uint64_t{4} << 30;
constexpr uint64_t kSpacing = 4 * kMaxAllocation;

// An invalid call may allocate huge buffers before it is rejected, whose pages are better left untouched.
constexpr size_t kMaxGarbageBytes = 64 << 20;

class Heap {
 public:
  // Never destroyed, since plans may be freed while the process exits.
  static Heap& Get() {
    static Heap* const heap = new Heap;
    return *heap;
  }

  std::shared_ptr<void> Add(std::byte* data, uint64_t size, bool writable) {
    const std::lock_guard lock(mutex_);
    const uint64_t address = last_address_ += kSpacing;
    regions_[address] = {address, size, data, writable};
    return {reinterpret_cast<void*>(address), [this, address, data](void*) {
              const std::lock_guard lock(mutex_);
              regions_.erase(address);
              std::free(data);
            }};
  }

  std::optional<Region> Nearest(uint64_t address) {
    const std::lock_guard lock(mutex_);
    const auto found = regions_.find((address + kSpacing / 2) / kSpacing * kSpacing);
    return found == regions_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, Region> regions_;
  uint64_t last_address_ = uint64_t{1} << 52;  // above the host's addresses, and the windows of addressing.h
};

[[noreturn]] void FailOutOfBounds(uint64_t address, uint64_t bytes, const std::vector<Region>& regions) {
  const auto distance = [&](const Region& region) {
    return address < region.address ? region.address - address
                                    : address - std::min(address, region.address + region.size);
  };
  const auto nearest = std::ranges::min_element(regions, {}, distance);
  if (nearest == regions.end() || distance(*nearest) > kMaxAllocation) {
    Fail("global access out of bounds: ", reinterpret_cast<void*>(address), " is not device memory");
  }
  Fail("global access out of bounds: ", bytes, " bytes at offset ", int64_t(address - nearest->address),
       " of the nearest buffer, which has ", nearest->size);
}

}  // namespace

void FillWithGarbage(std::span<std::byte> memory) {
  for (size_t i = 0; i < memory.size(); ++i) memory[i] = std::byte(i % 2 ? 0xff : 0xf7);
}

void Initialise(std::span<std::byte> memory) {
  if (GetOptions().sample) std::ranges::fill(memory, std::byte{0});
  if (!GetOptions().sample) FillWithGarbage(memory.first(std::min(memory.size(), kMaxGarbageBytes)));
}

std::shared_ptr<void> Allocate(uint64_t bytes) {
  if (bytes > kMaxAllocation) return nullptr;
  auto* const data = static_cast<std::byte*>(std::malloc(std::max<uint64_t>(bytes, 1)));
  if (!data) return nullptr;
  Initialise({data, bytes});
  return Heap::Get().Add(data, bytes, /*writable=*/true);
}

std::shared_ptr<void> AllocateConstant(std::span<const std::byte> contents) {
  auto* const data = static_cast<std::byte*>(std::malloc(contents.size()));
  std::ranges::copy(contents, data);
  return Heap::Get().Add(data, contents.size(), /*writable=*/false);
}

Region GlobalMemory::Find(uint64_t address, uint64_t bytes, bool writes) {
  auto found =
      std::ranges::find_if(known_, [&](const Region& region) { return region.Holds(address, bytes); });
  if (found == known_.end()) {
    const std::optional<Region> allocation = Heap::Get().Nearest(address);
    if (allocation) found = known_.insert(known_.end(), *allocation);
    if (!allocation || !allocation->Holds(address, bytes)) FailOutOfBounds(address, bytes, known_);
  }
  if (writes && !found->writable) Fail("write to an input or a constant");
  return *found;
}

}  // namespace simulator
