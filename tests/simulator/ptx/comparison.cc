// Comparisons, which set predicates, and selection by a predicate.
#include <cmath>

#include "tests/simulator/ptx/lanewise.h"

namespace simulator {
namespace {

using Predicate = uint32_t;

template <typename T>
std::optional<Operation> TakeRelation(Decoder& d) {
  if (d.Take("eq")) return [](T a, T b) { return Predicate{a == b}; };
  if (d.Take("ne")) return [](T a, T b) { return Predicate(Predicate{a < b} | Predicate{a > b}); };
  if (d.Take("lt") || d.Take("lo")) return [](T a, T b) { return Predicate{a < b}; };
  if (d.Take("le") || d.Take("ls")) return [](T a, T b) { return Predicate{a <= b}; };
  if (d.Take("gt") || d.Take("hi")) return [](T a, T b) { return Predicate{a > b}; };
  if (d.Take("ge") || d.Take("hs")) return [](T a, T b) { return Predicate{a >= b}; };
  if constexpr (std::is_floating_point_v<T>) {  // The unordered comparisons are also true for NaN.
    if (d.Take("equ")) return [](T a, T b) { return Predicate{!std::islessgreater(a, b)}; };
    if (d.Take("neu")) return [](T a, T b) { return Predicate{a != b}; };
    if (d.Take("ltu")) return [](T a, T b) { return Predicate{!(a >= b)}; };
    if (d.Take("leu")) return [](T a, T b) { return Predicate{!(a > b)}; };
    if (d.Take("gtu")) return [](T a, T b) { return Predicate{!(a <= b)}; };
    if (d.Take("geu")) return [](T a, T b) { return Predicate{!(a < b)}; };
    if (d.Take("nan")) return [](T a, T b) { return Predicate{std::isunordered(a, b)}; };
    if (d.Take("num")) return [](T a, T b) { return Predicate{!std::isunordered(a, b)}; };
  }
  return std::nullopt;
}

std::optional<Operation> TakeConnective(Decoder& d) {
  if (d.Take("and")) return [](Predicate a, Predicate b) { return a & b; };
  if (d.Take("or")) return [](Predicate a, Predicate b) { return a | b; };
  if (d.Take("xor")) return [](Predicate a, Predicate b) { return a ^ b; };
  return std::nullopt;
}

bool DecodeSetPredicate(Decoder& d) {
  const auto decode = [&]<typename T>(T) {
    const std::optional<Operation> relation = TakeRelation<T>(d), connective = TakeConnective(d);
    if (!relation || d.Operands().at(0).size() != 1) return false;
    if (!connective) return Assign(d, *relation);
    return Assign(d, d.At(0), *connective, {Compute(d, *relation, {d.At(1), d.At(2)}), d.At(3)});
  };
  const Text type = d.TakeType();
  return WithInteger(type, decode) || WithFloat(type, decode);
}

bool DecodeTest(Decoder& d) {
  return WithFloat(d.TakeType(), [&]<typename T>(T) {
    if (d.Take("finite")) return Assign(d, [](T a) { return Predicate{std::isfinite(a)}; });
    if (d.Take("infinite")) return Assign(d, [](T a) { return Predicate{std::isinf(a)}; });
    return d.Take("notanumber") && Assign(d, [](T a) { return Predicate{a != a}; });
  });
}

bool DecodeSelect(Decoder& d) {
  if (BytesOf(d.TakeType()) == 8)
    return Assign(d, [](uint64_t a, uint64_t b, Predicate p) { return p ? a : b; });
  return Assign(d, [](uint32_t a, uint32_t b, Predicate p) { return p ? a : b; });
}

}  // namespace

bool DecodeComparison(Decoder& decoder) {
  if (decoder.Opcode() == "setp") return DecodeSetPredicate(decoder);
  if (decoder.Opcode() == "testp") return DecodeTest(decoder);
  return decoder.Opcode() == "selp" && DecodeSelect(decoder);
}

}  // namespace simulator
