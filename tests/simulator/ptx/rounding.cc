#include "tests/simulator/ptx/rounding.h"

#include <cfenv>
#include <cmath>
#include <limits>

#include "tests/simulator/ptx/lanewise.h"

namespace simulator {
namespace {

void EmitRoundingMode(Decoder& decoder, int mode) {
  const Handler set = [](const Instruction& instruction, Warp&, Mask) {
    std::fesetround(instruction.immediate);
  };
  decoder.Emit({.run = set, .immediate = mode});
}

}  // namespace

bool WithRounding(Decoder& d, Text type, const std::function<bool()>& emit) {
  const Text directed = d.TakeAny({"rz", "rm", "rp"});
  d.Take("rn");
  if (!directed.empty()) {
    EmitRoundingMode(d, directed == "rz" ? FE_TOWARDZERO : directed == "rm" ? FE_DOWNWARD : FE_UPWARD);
  }
  if (!emit()) return false;
  if (!directed.empty()) EmitRoundingMode(d, FE_TONEAREST);
  WithFloat(type, [&]<typename T>(T) {
    constexpr T kSmallest = std::numeric_limits<T>::min();
    const auto flush = [](T a) { return std::abs(a) < kSmallest ? std::copysign(T{0}, a) : a; };
    const auto saturate = [](T a) { return a > 1 ? T{1} : a > 0 ? a : T{0}; };
    if (d.Take("ftz")) Assign(d, d.At(0), flush, {d.At(0)});
    if (d.Take("sat")) Assign(d, d.At(0), saturate, {d.At(0)});
    return true;
  });
  return true;
}

}  // namespace simulator
