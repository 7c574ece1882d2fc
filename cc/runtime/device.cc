// The parallel loop on the host's thread pool, and the choice of instruction set at run time.
#include "cc/runtime/device.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <string_view>
#include <thread>

namespace tf_spline {
namespace {

// Workers take indices from an atomic counter. They share ownership, since one may start after the loop ends.
struct Loop {
  int64_t count;
  const std::function<void(int64_t, int)>* task;
  std::atomic<int64_t> started{0}, finished{0};
  std::mutex mutex;
  std::condition_variable done;
  std::exception_ptr error;

  void Work(int worker) {
    for (int64_t index; (index = started++) < count;) {
      try {
        (*task)(index, worker);
      } catch (...) {
        const std::lock_guard lock(mutex);
        error = std::current_exception();
      }
      if (++finished == count) {
        const std::lock_guard lock(mutex);
        done.notify_one();
      }
    }
  }

  void Wait() {
    // Spin first: the last task usually ends sooner than a sleeping thread would wake.
    const auto spin_until = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (finished < count && std::chrono::steady_clock::now() < spin_until) std::this_thread::yield();
    std::unique_lock lock(mutex);
    done.wait(lock, [&] { return finished == count; });
    if (error) std::rethrow_exception(error);
  }
};

Isa BestSupportedIsa() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::kBaseline;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kBaseline;
#endif
}

}  // namespace

void Threads::ParallelFor(int64_t count, const std::function<void(int64_t, int)>& task) const {
  const auto loop = std::make_shared<Loop>();
  loop->count = count;
  loop->task = &task;
  for (int worker = 1; worker < std::min<int64_t>(workers, count); ++worker) {
    schedule([loop, worker] { loop->Work(worker); });
  }
  loop->Work(0);
  loop->Wait();
}

const char* IsaName(Isa isa) {
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(isa)];
}

Isa ChosenIsa() {
  static const Isa chosen = [] {
    const char* cap = std::getenv("TF_SPLINE_ISA");
    for (const Isa isa : {Isa::kBaseline, Isa::kAvx2}) {
      if (cap && std::string_view(cap) == IsaName(isa)) return std::min(isa, BestSupportedIsa());
    }
    return BestSupportedIsa();
  }();
  return chosen;
}

void PreferHugePages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  const int64_t address = reinterpret_cast<intptr_t>(data);
  const int64_t begin = RoundUp(address, kHugePage), end = (address + bytes) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace tf_spline
