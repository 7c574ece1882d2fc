// Builds an instruction from a lambda on one lane's values, such as:
//
//   [](int32_t a, int32_t b) { return a + b; }
//
// The lambda runs on all 32 lanes, active or not, so that the loop vectorises. It must therefore accept any
// bit pattern.
#pragma once

#include <span>
#include <type_traits>
#include <utility>

#include "tests/simulator/ptx/decoder.h"
#include "tests/simulator/ptx/warp.h"

namespace simulator {

template <typename T>
using Lane = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
T FromLane(Lane<T> bits) {
  if constexpr (std::is_floating_point_v<T>) return std::bit_cast<T>(bits);
  return T(bits);
}

// Narrow signed values are sign-extended.
template <typename T>
Lane<T> ToLane(T value) {
  if constexpr (std::is_floating_point_v<T>) return std::bit_cast<Lane<T>>(value);
  return Lane<T>(value);
}

// Copies the active lanes.
void Blend(uint32_t* to, const uint32_t* from, Mask active);
void Blend(uint64_t* to, const uint64_t* from, Mask active);

template <typename Function, typename Signature = decltype(&Function::operator())>
struct Lanewise;

template <typename Function, typename R, typename... Arguments>
struct Lanewise<Function, R (Function::*)(Arguments...) const> {
  using Result = R;

  static void Loop(Lane<R>* out, const Lane<Arguments>*... in) {
#pragma GCC ivdep  // Registers are the same or disjoint.
    for (int lane = 0; lane < kWarpSize; ++lane)
      out[lane] = ToLane(Function{}(FromLane<Arguments>(in[lane])...));
  }

  static void Run(const Instruction& instruction, Warp& warp, Mask active) {
    Lane<R>* const destination = warp.Lanes<Lane<R>>(instruction.out[0]);
    alignas(64) Lane<R> results[kWarpSize];
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      Loop(active == kWholeWarp ? destination : results,
           warp.Lanes<Lane<Arguments>>(instruction.in[kIndex])...);
    }(std::index_sequence_for<Arguments...>{});
    if (active != kWholeWarp) Blend(destination, results, active);
  }

  static constexpr int kArgumentBytes[] = {sizeof(Arguments)...};
};

// A type-erased lambda.
struct Operation {
  Handler run;
  std::span<const int> argument_bytes;
  int result_bytes;
  bool result_is_signed;

  template <typename Function, typename Result = typename Lanewise<Function>::Result>
  Operation(Function)
      : run(Lanewise<Function>::Run),
        argument_bytes(Lanewise<Function>::kArgumentBytes),
        result_bytes(sizeof(Result)),
        result_is_signed(std::is_integral_v<Result> && std::is_signed_v<Result>) {}
};

using Sources = std::initializer_list<Value>;

// Emit destination = operation(sources), and return true for their callers to pass on.
bool Assign(Decoder& decoder, Value destination, Operation operation, Sources sources);
bool Assign(Decoder& decoder, Operation operation);  // with the statement's own operands
bool Copy(Decoder& decoder, Value destination, Value source);

// The same, into a new register.
Value Compute(Decoder& decoder, Operation operation, Sources sources);

// These call body(T{}) with the C++ type for a PTX type of their kind, and otherwise return false.
template <typename Body>
bool WithInteger(Text type, Body body) {
  if (type == "s16") return body(int16_t{});
  if (type == "s32") return body(int32_t{});
  if (type == "s64") return body(int64_t{});
  if (type == "u16" || type == "b16") return body(uint16_t{});
  if (type == "u32" || type == "b32") return body(uint32_t{});
  if (type == "u64" || type == "b64") return body(uint64_t{});
  return false;
}

template <typename Body>
bool WithFloat(Text type, Body body) {
  if (type == "f32") return body(float{});
  if (type == "f64") return body(double{});
  return false;
}

}  // namespace simulator
