#include "tests/simulator/ptx/sampling.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace simulator {
namespace {

constexpr uint32_t kSampledBlocks = 100;  // at least

bool Has(const Statement& statement, Text modifier) {
  return std::ranges::count(statement.modifiers, modifier);
}

bool ComputesReal(const Statement& statement) {
  static const std::set<Text> kArithmetic = {"add", "sub", "mul", "div", "fma", "cvt", "mma"};
  if (!kArithmetic.contains(statement.opcode)) return false;
  const Text result = statement.modifiers.end()[statement.opcode == "cvt" ? -2 : -1];
  return result.find('f') != Text::npos;
}

// The registers that may hold a computed floating-point value, or a constant.
std::set<Text> RealRegisters(const std::vector<const Statement*>& statements) {
  static const std::set<Text> kCarriers = {"mov", "selp", "shfl", "prmt", "cvt",
                                           "shl", "shr",  "or",   "min",  "max"};
  std::set<Text> reals;
  const auto holds_real = [&](const Operand& operand) {
    return std::ranges::any_of(operand, [&](const Term& term) { return reals.contains(term.name); });
  };
  for (size_t known = -1; known != reals.size();) {
    known = reals.size();
    for (const Statement* statement : statements) {
      const std::vector<Operand>& operands = statement->operands;
      const bool carries = kCarriers.contains(statement->opcode) && !Has(*statement, "rzi") &&
                           std::any_of(operands.begin() + 1, operands.end(), holds_real);
      const bool is_zero = statement->opcode == "mov" && operands[1][0].name.empty() &&
                           operands[1][0].number == 0 && Has(*statement, "f32");
      if (!carries && !is_zero && !ComputesReal(*statement)) continue;
      for (const Term& term : operands[0]) reals.insert(term.name);
    }
  }
  return reals;
}

}  // namespace

bool StoresOnlyReals(const Entry& entry) {
  std::vector<const Statement*> statements;
  for (const auto& item : entry.body) {
    if (const auto* statement = std::get_if<Statement>(&item)) statements.push_back(statement);
  }
  const std::set<Text> reals = RealRegisters(statements);
  bool stores_real = false;
  for (const Statement* statement : statements) {
    if (Has(*statement, "shared") || Has(*statement, "local")) continue;
    if (statement->opcode == "atom" || statement->opcode == "red") return false;
    if (statement->opcode != "st") continue;
    for (const Term& value : statement->operands[1]) {
      if (!value.name.empty() && !reals.contains(value.name)) return false;
      stores_real |= !value.name.empty();
    }
  }
  return stores_real;
}

// A block's number is usually split into indices by division, so the stride is coprime to their ranges.
uint32_t SamplingStride(uint32_t blocks) {
  uint32_t stride = std::max(blocks / kSampledBlocks, 1u);
  while (std::gcd(stride, blocks) != 1 || std::gcd(stride, 2 * 3 * 5) != 1) --stride;
  return stride;
}

}  // namespace simulator
