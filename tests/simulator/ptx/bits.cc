// Logic, shifts and bit fields.
#include <algorithm>

#include "tests/simulator/ptx/lanewise.h"

namespace simulator {
namespace {

template <typename T>
constexpr uint32_t kBits = 8 * sizeof(T);

// In PTX, shifting by the whole width or more shifts everything out.
template <typename T>
T ShiftLeft(T a, uint32_t by) {
  return by >= kBits<T> ? 0 : T(a << by);
}

template <typename T>
T ShiftRight(T a, uint32_t by) {
  return by >= kBits<T> ? T(a < 0 ? -1 : 0) : T(a >> by);
}

template <typename U>
U Field(uint32_t position, uint32_t length) {
  return ShiftLeft(U(ShiftLeft(U{1}, length) - 1), position);
}

template <typename T>
T Extract(T a, uint32_t position, uint32_t length) {
  using U = std::make_unsigned_t<T>;
  const U kept = Field<U>(0, length), field = ShiftRight(a, position) & kept;
  const bool negative = std::is_signed_v<T> && length > 0 && (ShiftRight(a, position + length - 1) & 1);
  return negative ? field | ~kept : field;
}

template <typename U>
U Reverse(U a) {
  U reversed = 0;
  for (uint32_t bit = 0; bit < kBits<U>; ++bit) reversed = reversed << 1 | (a >> bit & 1);
  return reversed;
}

// The highest bit that differs from the sign, or -1.
template <typename T>
int32_t HighestBit(T a) {
  return int32_t(std::bit_width(std::make_unsigned_t<T>(a < 0 ? ~a : a))) - 1;
}

uint64_t Join(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

// Each nibble of `selectors` picks a byte, or with its top bit that byte's sign.
uint32_t Permute(uint64_t bytes, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const int8_t byte = bytes >> 8 * (selectors & 7);
    result |= uint32_t{uint8_t(selectors & 8 ? byte >> 7 : byte)} << 8 * i;
  }
  return result;
}

uint32_t LookUpTable(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row) {
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

// The `offset`th set bit from `base`, counting up or down, or -1.
int32_t NthSetBit(uint32_t mask, uint32_t base, int32_t offset) {
  if (offset == 0) return base < 32 && mask >> base & 1 ? base : -1;
  const int step = offset > 0 ? 1 : -1;
  for (; base < 32; base += step) {
    if (mask >> base & 1 && (offset -= step) == 0) return base;
  }
  return -1;
}

// For shf and bmsk.
Value BoundedAmount(Decoder& d, int operand, Text mode) {
  if (mode == "wrap") return Compute(d, [](uint32_t by) { return by & 31; }, {d.At(operand)});
  return Compute(d, [](uint32_t by) { return std::min(by, 32u); }, {d.At(operand)});
}

bool DecodeWord(Decoder& d) {
  using U = uint32_t;
  const Text opcode = d.Opcode();
  if (opcode == "prmt") return Assign(d, [](U a, U b, U c) { return Permute(Join(a, b), c); });
  if (opcode == "lop3") return Assign(d, [](U a, U b, U c, U table) { return LookUpTable(a, b, c, table); });
  if (opcode == "fns")
    return Assign(d, [](U a, U base, int32_t offset) { return NthSetBit(a, base, offset); });
  if (opcode != "bmsk" && opcode != "shf") return false;
  const Text mode = d.TakeAny({"wrap", "clamp"});
  if (opcode == "bmsk") {
    return Assign(d, d.At(0), [](U position, U length) { return Field<U>(position, length); },
                  {BoundedAmount(d, 1, mode), BoundedAmount(d, 2, mode)});
  }
  const Sources sources{d.At(1), d.At(2), BoundedAmount(d, 3, mode)};
  if (d.Take("l"))
    return Assign(d, d.At(0), [](U a, U b, U by) { return U(Join(a, b) << (by & 63) >> 32); }, sources);
  return d.Take("r") &&
         Assign(d, d.At(0), [](U a, U b, U by) { return U(Join(a, b) >> (by & 63)); }, sources);
}

template <typename U>
bool DecodeUnsigned(Decoder& d) {
  const Text opcode = d.Opcode();
  if (opcode == "and") return Assign(d, [](U a, U b) { return U(a & b); });
  if (opcode == "or") return Assign(d, [](U a, U b) { return U(a | b); });
  if (opcode == "xor") return Assign(d, [](U a, U b) { return U(a ^ b); });
  if (opcode == "not") return Assign(d, [](U a) { return U(~a); });
  if (opcode == "shl") return Assign(d, [](U a, uint32_t by) { return ShiftLeft(a, by); });
  if (opcode == "popc") return Assign(d, [](U a) { return std::popcount(a); });
  if (opcode == "clz") return Assign(d, [](U a) { return std::countl_zero(a); });
  if (opcode == "brev") return Assign(d, [](U a) { return Reverse(a); });
  if (opcode == "bfi") {
    return Assign(d, [](U field, U into, uint8_t position, uint8_t length) {
      const U replaced = Field<U>(position, length);
      return U((into & ~replaced) | (ShiftLeft(field, position) & replaced));
    });
  }
  return sizeof(U) == 4 && DecodeWord(d);
}

template <typename T>
bool DecodeAs(Decoder& d) {
  const Text opcode = d.Opcode();
  if (opcode == "shr") return Assign(d, [](T a, uint32_t by) { return ShiftRight(a, by); });
  if (opcode == "bfe")
    return Assign(d, [](T a, uint8_t at, uint8_t length) { return Extract(a, at, length); });
  if (opcode == "bfind") {
    if (!d.Take("shiftamt")) return Assign(d, [](T a) { return HighestBit(a); });
    return Assign(d, [](T a) { return HighestBit(a) < 0 ? -1 : int32_t(kBits<T>) - 1 - HighestBit(a); });
  }
  return DecodeUnsigned<std::make_unsigned_t<T>>(d);
}

}  // namespace

bool DecodeBits(Decoder& decoder) {
  const Text type = decoder.TakeType();
  if (type != "pred") return WithInteger(type, [&]<typename T>(T) { return DecodeAs<T>(decoder); });
  using P = uint32_t;  // A constant true may be -1.
  if (decoder.Opcode() == "and") return Assign(decoder, [](P a, P b) { return a & b & 1; });
  if (decoder.Opcode() == "or") return Assign(decoder, [](P a, P b) { return (a | b) & 1; });
  if (decoder.Opcode() == "xor") return Assign(decoder, [](P a, P b) { return (a ^ b) & 1; });
  return decoder.Opcode() == "not" && Assign(decoder, [](P a) { return ~a & 1; });
}

}  // namespace simulator
