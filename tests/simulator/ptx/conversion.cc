// cvt, between any two of the integer and floating-point types.
#include <cmath>
#include <limits>

#include "tests/simulator/ptx/lanewise.h"
#include "tests/simulator/ptx/rounding.h"

namespace simulator {
namespace {

template <typename Body>
bool WithNumber(Text type, Body body) {
  if (type == "s8") return body(int8_t{});
  if (type == "u8") return body(uint8_t{});
  return WithInteger(type, body) || WithFloat(type, body);
}

// Conversion from float to integer saturates. NaN becomes 0 from float32, unless the result has 64 bits, and
// otherwise only the top bit.
template <typename To, typename From>
To Cast(From a) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (a != a) return sizeof(From) == 4 && sizeof(To) < 8 ? 0 : To(To{1} << (8 * sizeof(To) - 1));
    if (a <= From(Limits::min())) return Limits::min();
    if (a >= From(Limits::max())) return Limits::max();
  }
  return To(a);
}

template <typename T>
Value RoundedToInteger(Decoder& d, Value value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (d.Take("rni")) return Compute(d, [](T a) { return std::nearbyint(a); }, {value});
    if (d.Take("rzi")) return Compute(d, [](T a) { return std::trunc(a); }, {value});
    if (d.Take("rmi")) return Compute(d, [](T a) { return std::floor(a); }, {value});
    if (d.Take("rpi")) return Compute(d, [](T a) { return std::ceil(a); }, {value});
  }
  return value;
}

bool DecodeDowncast(Decoder& d, Text to) {
  if (to == "tf32" && d.Take("rna")) {
    return Assign(d, [](float a) { return RoundOff(a, kTf32DroppedBits, /*ties_to_even=*/false); });
  }
  if (!d.Take("rn")) return false;
  if (to == "tf32") return Assign(d, [](float a) { return RoundOff(a, kTf32DroppedBits); });
  if (to == "bf16") return Assign(d, [](float a) { return ToBFloat16(a); });
  if (to == "f16x2") return Assign(d, [](float a, float b) { return ToHalf(a) << 16 | ToHalf(b); });
  return to == "bf16x2" && Assign(d, [](float a, float b) { return ToBFloat16(a) << 16 | ToBFloat16(b); });
}

}  // namespace

bool DecodeConversion(Decoder& d) {
  if (d.Opcode() != "cvt") return false;
  Text from = d.TakeType();
  const Text to = d.TakeType();
  if (to == "tf32" || to == "bf16" || to.ends_with("x2")) return from == "f32" && DecodeDowncast(d, to);

  Value source = d.At(1);
  if (from == "f16") source = Compute(d, [](uint16_t a) { return FromHalf(a); }, {source});
  if (from == "bf16") source = Compute(d, [](uint16_t a) { return FromBFloat16(a); }, {source});
  if (from == "f16" || from == "bf16") from = "f32";

  return WithNumber(from, [&]<typename From>(From) {
    const Value rounded = RoundedToInteger<From>(d, source);
    return WithRounding(d, to, [&] {
      if (to == "f16") return Assign(d, d.At(0), [](From a) { return ToHalf(a); }, {rounded});
      return WithNumber(to, [&]<typename To>(To) {
        return Assign(d, d.At(0), [](From a) { return Cast<To>(a); }, {rounded});
      });
    });
  });
}

}  // namespace simulator
