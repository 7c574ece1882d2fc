// Rounding modes, saturation, and the formats that C++ lacks.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>

#include "tests/simulator/ptx/decoder.h"

namespace simulator {

inline float FromHalf(uint16_t bits) { return std::bit_cast<_Float16>(bits); }
inline float FromBFloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

template <typename T>
uint16_t ToHalf(T value) {
  return std::bit_cast<uint16_t>(_Float16(value));
}

// Rounds a float to nearest, clearing the low `dropped` bits. Ties go to even, or else away from zero.
inline uint32_t RoundOff(float value, int dropped, bool ties_to_even = true) {
  const uint32_t bits = std::bit_cast<uint32_t>(value), half = 1u << (dropped - 1);
  const uint32_t rounded = bits + (ties_to_even ? half - 1 + (bits >> dropped & 1) : half);
  return (value != value ? 0x7fffffff : rounded) >> dropped << dropped;
}

inline uint16_t ToBFloat16(float value) { return RoundOff(value, 16) >> 16; }

constexpr int kTf32DroppedBits = 13;

// Takes the modifiers .rn, .rz, .rm, .rp, .ftz and .sat, and applies them to what `emit` emits, whose result
// is the statement's first operand and of this type. Of .ftz, only the flushing of results is simulated.
bool WithRounding(Decoder& decoder, Text type, const std::function<bool()>& emit);

}  // namespace simulator
