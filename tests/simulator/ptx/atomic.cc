// atom and red, on integers. Those on floats are unsupported on purpose: their result would depend on the
// order of the threads.
#include <cstring>

#include "tests/simulator/ptx/addressing.h"
#include "tests/simulator/ptx/lanewise.h"
#include "tests/simulator/ptx/options.h"

namespace simulator {
namespace {

template <typename T, typename Update>
Handler Atomic(Update) {
  return [](const Instruction& instruction, Warp& warp, Mask active) {
    const Locations locations(instruction, warp, active, /*writes=*/true);
    if (locations.InShared()) warp.block->races.Write(locations.SharedAccess(), active);
    const bool reverse = GetOptions().reverse;
    for (int i = 0; i < kWarpSize; ++i) {
      const int lane = reverse ? kWarpSize - 1 - i : i;
      if (!(active >> lane & 1)) continue;
      T old;
      std::memcpy(&old, locations[lane], sizeof(T));
      const T b = warp.Lanes<Lane<T>>(instruction.in[1])[lane],
              c = warp.Lanes<Lane<T>>(instruction.in[2])[lane];
      const T updated = Update{}(old, b, c);
      std::memcpy(locations[lane], &updated, sizeof(T));
      warp.Lanes<Lane<T>>(instruction.out[0])[lane] = old;
    }
  };
}

template <typename T>
Handler TakeUpdate(Decoder& d) {
  if (d.Take("add")) return Atomic<T>([](T old, T b, T) { return old + b; });
  if (d.Take("min")) return Atomic<T>([](T old, T b, T) { return b < old ? b : old; });
  if (d.Take("max")) return Atomic<T>([](T old, T b, T) { return b > old ? b : old; });
  if constexpr (std::is_unsigned_v<T>) {
    if (d.Take("and")) return Atomic<T>([](T old, T b, T) { return old & b; });
    if (d.Take("or")) return Atomic<T>([](T old, T b, T) { return old | b; });
    if (d.Take("xor")) return Atomic<T>([](T old, T b, T) { return old ^ b; });
    if (d.Take("inc")) return Atomic<T>([](T old, T b, T) { return old >= b ? 0 : old + 1; });
    if (d.Take("dec")) return Atomic<T>([](T old, T b, T) { return old == 0 || old > b ? b : old - 1; });
    if (d.Take("exch")) return Atomic<T>([](T, T b, T) { return b; });
    if (d.Take("cas")) return Atomic<T>([](T old, T b, T c) { return old == b ? c : old; });
  }
  return nullptr;
}

}  // namespace

bool DecodeAtomic(Decoder& d) {
  const bool returns_old = d.Opcode() == "atom";
  if (!returns_old && d.Opcode() != "red") return false;
  return WithInteger(d.TakeType(), [&]<typename T>(T) {
    const int address = returns_old ? 1 : 0;
    Instruction access = TakeAccess(d, address);
    access.run = TakeUpdate<T>(d);
    access.bytes = sizeof(T);
    access.atomic = true;
    access.in[1] = d.Source(d.At(address + 1), sizeof(T));
    access.in[2] = d.Source(d.At(d.Operands().size() - 1), sizeof(T));
    access.out[0] = d.Destination(returns_old ? d.At(0) : d.Temporary(sizeof(T)), sizeof(T));
    d.Emit(access);
    return access.run != nullptr;
  });
}

}  // namespace simulator
