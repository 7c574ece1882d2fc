// Arithmetic in float32 and float64. The approximate instructions are computed to full precision.
#include <cmath>

#include "tests/simulator/ptx/lanewise.h"
#include "tests/simulator/ptx/rounding.h"

namespace simulator {
namespace {

// For min and max: a NaN operand is ignored, and -0 is below +0.
template <typename T>
bool Below(T a, T b) {
  return a < b || (a == b && std::signbit(a));
}

template <typename T>
std::optional<Operation> OperationFor(Text opcode) {
  if (opcode == "add") return [](T a, T b) { return a + b; };
  if (opcode == "sub") return [](T a, T b) { return a - b; };
  if (opcode == "mul") return [](T a, T b) { return a * b; };
  if (opcode == "div") return [](T a, T b) { return a / b; };
  if (opcode == "fma" || opcode == "mad") return [](T a, T b, T c) { return std::fma(a, b, c); };
  if (opcode == "neg") return [](T a) { return -a; };
  if (opcode == "abs") return [](T a) { return std::abs(a); };
  if (opcode == "copysign") return [](T sign, T a) { return std::copysign(a, sign); };
  if (opcode == "min") return [](T a, T b) { return Below(a, b) || b != b ? a : b; };
  if (opcode == "max") return [](T a, T b) { return Below(b, a) || b != b ? a : b; };
  if (opcode == "rcp") return [](T a) { return 1 / a; };
  if (opcode == "sqrt") return [](T a) { return std::sqrt(a); };
  if (opcode == "rsqrt") return [](T a) { return 1 / std::sqrt(a); };
  if (opcode == "ex2") return [](T a) { return std::exp2(a); };
  if (opcode == "lg2") return [](T a) { return std::log2(a); };
  if (opcode == "sin") return [](T a) { return std::sin(a); };
  if (opcode == "cos") return [](T a) { return std::cos(a); };
  if (opcode == "tanh") return [](T a) { return std::tanh(a); };
  return std::nullopt;
}

}  // namespace

bool DecodeFloat(Decoder& decoder) {
  const Text type = decoder.TakeType();
  decoder.TakeAny({"approx", "full"});
  return WithFloat(type, [&]<typename T>(T) {
    const std::optional<Operation> operation = OperationFor<T>(decoder.Opcode());
    return operation && WithRounding(decoder, type, [&] { return Assign(decoder, *operation); });
  });
}

}  // namespace simulator
