// Loads and stores.
#include <algorithm>
#include <cstring>

#include "tests/simulator/ptx/addressing.h"
#include "tests/simulator/ptx/lanewise.h"

namespace simulator {
namespace {

template <typename T>
T Read(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

template <typename T>
void Load(const Instruction& instruction, Warp& warp, Mask active) {
  const Locations locations(instruction, warp, active, /*writes=*/false);
  if (locations.InShared()) warp.block->races.Read(locations.SharedAccess());
  for (int i = 0; i < instruction.count; ++i) {
    Lane<T>* const out = warp.Lanes<Lane<T>>(instruction.out[i]);
    ForLanes(active, [&](int lane) { out[lane] = Read<T>(locations[lane] + i * sizeof(T)); });
  }
}

// The common case of a parameter that is named in the instruction.
template <typename T>
void LoadParameter(const Instruction& instruction, Warp& warp, Mask active) {
  const std::byte* const at =
      warp.block->parameters + *warp.Lanes<uint64_t>(instruction.in[0]) + instruction.immediate;
  for (int i = 0; i < instruction.count; ++i) {
    alignas(64) Lane<T> values[kWarpSize];
    std::fill_n(values, kWarpSize, Read<T>(at + i * sizeof(T)));
    Blend(warp.Lanes<Lane<T>>(instruction.out[i]), values, active);
  }
}

template <typename T>
void Store(const Instruction& instruction, Warp& warp, Mask active) {
  const Locations locations(instruction, warp, active, /*writes=*/true);
  Mask changed = 0;
  for (int i = 0; i < instruction.count; ++i) {
    const Lane<T>* const in = warp.Lanes<Lane<T>>(instruction.in[1 + i]);
    ForLanes(active, [&](int lane) {
      const T value = in[lane];
      std::byte* const at = locations[lane] + i * sizeof(T);
      changed |= Mask{Read<T>(at) != value} << lane;
      std::memcpy(at, &value, sizeof(T));
    });
  }
  if (locations.InShared()) warp.block->races.Write(locations.SharedAccess(), changed);
  warp.block->stored_sectors += locations.GlobalSectors();
}

template <typename T>
bool DecodeAs(Decoder& d) {
  const bool loads = d.Opcode() != "st";
  Instruction access = TakeAccess(d, loads ? 1 : 0);
  const std::vector<Value> values = d.All(loads ? 0 : 1);
  access.bytes = sizeof(T);
  access.count = d.Take("v4") ? 4 : d.Take("v2") ? 2 : 1;
  if (values.size() != access.count || access.count * sizeof(T) > 16) return false;
  const bool is_parameter =
      loads && access.space == Space::kParam && d.Resolve({d.Operands()[1][0].name}).IsConstant();
  access.run = is_parameter ? LoadParameter<T> : loads ? Load<T> : Store<T>;
  for (int i = 0; i < access.count; ++i) {
    if (loads) access.out[i] = d.Destination(values[i], sizeof(T), std::is_signed_v<T>);
    if (!loads) access.in[1 + i] = d.Source(values[i], sizeof(T));
  }
  d.Emit(access);
  return true;
}

}  // namespace

bool DecodeAccess(Decoder& d) {
  if (d.Opcode() != "ld" && d.Opcode() != "ldu" && d.Opcode() != "st") return false;
  d.Take("nc");
  d.TakeAny({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});  // hints for the caches
  const Text type = d.TakeType();
  const bool is_signed = type.starts_with('s');
  switch (BytesOf(type)) {
    case 1:
      return is_signed ? DecodeAs<int8_t>(d) : DecodeAs<uint8_t>(d);
    case 2:
      return is_signed ? DecodeAs<int16_t>(d) : DecodeAs<uint16_t>(d);
    case 4:
      return is_signed ? DecodeAs<int32_t>(d) : DecodeAs<uint32_t>(d);
    default:
      return DecodeAs<uint64_t>(d);
  }
}

}  // namespace simulator
