// mov, the special registers, and cvta.
#include <algorithm>

#include "tests/simulator/ptx/addressing.h"
#include "tests/simulator/ptx/lanewise.h"

namespace simulator {
namespace {

// mov.b64 d, {a, b}: the first part has the lowest bits.
bool DecodePack(Decoder& d, int bits) {
  const std::vector<Value> parts = d.All(1);
  const int part_bits = bits / parts.size();
  const auto prepend = [](uint64_t high, uint32_t low, uint32_t width) {
    return high << (width & 63) | (low & ((uint64_t{1} << (width & 63)) - 1));
  };
  Value packed = parts.back();
  for (int i = parts.size() - 2; i >= 0; --i) {
    packed = Compute(d, prepend, {packed, parts[i], Value::Constant(part_bits)});
  }
  return Copy(d, d.At(0), packed);
}

// mov.b64 {a, b}, d. A narrow register's upper bits are never read.
bool DecodeUnpack(Decoder& d, int bits) {
  const std::vector<Value> parts = d.All(0);
  const Value packed{d.Source(d.At(1), 8), true};
  for (size_t i = 0; i < parts.size(); ++i) {
    Assign(d, parts[i], [](uint64_t a, uint32_t by) { return uint32_t(a >> (by & 63)); },
           {packed, Value::Constant(i * bits / parts.size())});
  }
  return true;
}

bool DecodeAddressConversion(Decoder& d) {
  const uint64_t window = WindowOf(TakeSpace(d));
  const Value shift = Value::Constant(d.Take("to") ? -window : window);
  return d.Take("u64") && Assign(d, d.At(0), [](uint64_t a, uint64_t b) { return a + b; }, {d.At(1), shift});
}

template <typename Function>
Value Special(Decoder& decoder, Function) {
  const Handler read = [](const Instruction& instruction, Warp& warp, Mask) {
    alignas(64) uint32_t values[kWarpSize];
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) values[lane] = Function{}(warp, lane);
    std::copy_n(values, kWarpSize, warp.Lanes<uint32_t>(instruction.out[0]));
  };
  const Value value = decoder.Temporary(4);
  decoder.Emit({.run = read, .out = {value.where}});
  return value;
}

}  // namespace

bool DecodeMove(Decoder& d) {
  if (d.Opcode() == "cvta") return DecodeAddressConversion(d);
  if (d.Opcode() != "mov") return false;
  const Text type = d.TakeType();
  if (type == "pred") return Assign(d, [](uint32_t p) { return p & 1; });
  if (d.Operands().at(1).size() > 1) return DecodePack(d, 8 * BytesOf(type));
  if (d.Operands().at(0).size() > 1) return DecodeUnpack(d, 8 * BytesOf(type));
  return Copy(d, d.At(0), d.At(1));
}

std::optional<Value> ReadSpecialRegister(Decoder& d, Text name) {
  using W = const Warp&;
  if (name == "%tid.x") return Special(d, [](W warp, uint32_t lane) { return warp.Thread(lane); });
  if (name == "%ntid.x") return Special(d, [](W warp, uint32_t) { return warp.block->shape.threads; });
  if (name == "%ctaid.x") return Special(d, [](W warp, uint32_t) { return warp.block->index; });
  if (name == "%nctaid.x") return Special(d, [](W warp, uint32_t) { return warp.block->shape.blocks; });
  if (name == "%laneid") return Special(d, [](W, uint32_t lane) { return lane; });
  if (name == "%lanemask_eq") return Special(d, [](W, uint32_t lane) { return 1u << lane; });
  if (name == "%lanemask_lt") return Special(d, [](W, uint32_t lane) { return (1u << lane) - 1; });
  if (name == "%lanemask_le") return Special(d, [](W, uint32_t lane) { return (2u << lane) - 1; });
  if (name == "%lanemask_gt") return Special(d, [](W, uint32_t lane) { return ~1u << lane; });
  if (name == "%lanemask_ge") return Special(d, [](W, uint32_t lane) { return ~0u << lane; });
  if (name == "WARP_SZ") return Value::Constant(kWarpSize);
  if (name.ends_with(".y") || name.ends_with(".z")) {  // Grids and blocks have one dimension.
    return Value::Constant(name.starts_with("%n") ? 1 : 0);
  }
  return std::nullopt;
}

}  // namespace simulator
