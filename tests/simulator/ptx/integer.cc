// Integer arithmetic. The simulator is compiled with -fwrapv, so it wraps as a GPU's does.
#include <algorithm>

#include "tests/simulator/ptx/lanewise.h"

namespace simulator {
namespace {

template <typename T>
constexpr int kBits = 8 * sizeof(T);

// Twice as wide as T.
template <typename T>
using Wide =
    std::conditional_t<sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, __int128, __uint128_t>,
                       std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

template <typename T>
T High(T a, T b) {
  return T(Wide<T>{a} * b >> kBits<T>);
}

// A GPU does not trap on a zero divisor or on overflow.
template <typename T>
T Quotient(T a, T b) {
  if (b == 0) return T(-1);
  return std::is_signed_v<T> && b == T(-1) ? T(-a) : T(a / b);
}

template <typename T>
bool DecodeProduct(Decoder& d) {
  const bool adds = d.Opcode() == "mad";
  if (d.Take("lo")) {
    if (adds) return Assign(d, [](T a, T b, T c) { return T(a * b + c); });
    return Assign(d, [](T a, T b) { return T(a * b); });
  }
  if (d.Take("hi")) {
    if (adds) return Assign(d, [](T a, T b, T c) { return T(High(a, b) + c); });
    return Assign(d, [](T a, T b) { return High(a, b); });
  }
  if constexpr (sizeof(T) < 8) {
    using W = std::conditional_t<sizeof(T) == 4, Wide<T>, uint32_t>;
    if (!d.Take("wide")) return false;
    if (adds) return Assign(d, [](T a, T b, W c) { return W(W(a) * W(b) + c); });
    return Assign(d, [](T a, T b) { return W(W(a) * W(b)); });
  }
  return false;
}

template <typename T>
bool DecodeAs(Decoder& d) {
  using U = std::make_unsigned_t<T>;  // for what is the same with either sign
  const Text opcode = d.Opcode();
  if (opcode == "add") return Assign(d, [](T a, T b) { return U(a + b); });
  if (opcode == "sub") return Assign(d, [](T a, T b) { return U(a - b); });
  if (opcode == "neg") return Assign(d, [](T a) { return U(-a); });
  if (opcode == "abs") return Assign(d, [](T a) { return T(a < 0 ? -a : a); });
  if (opcode == "min") return Assign(d, [](T a, T b) { return a < b ? a : b; });
  if (opcode == "max") return Assign(d, [](T a, T b) { return a > b ? a : b; });
  if (opcode == "div") return Assign(d, [](T a, T b) { return Quotient(a, b); });
  if (opcode == "rem") return Assign(d, [](T a, T b) { return T(a - Quotient(a, b) * b); });
  return (opcode == "mul" || opcode == "mad") && DecodeProduct<T>(d);
}

}  // namespace

bool DecodeInteger(Decoder& decoder) {
  return WithInteger(decoder.TakeType(), [&]<typename T>(T) { return DecodeAs<T>(decoder); });
}

}  // namespace simulator
